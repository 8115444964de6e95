"""A registry of variants of the sandbox's image, on the loopback of the host and of each embedded node."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from aos_operator.api.image_names import qualified
from aos_operator.embedded.node import control
from aos_operator.images.names import SANDBOX_IMAGE
from tests.e2e.node_tools import ROOT, as_root
from tests.stand_ins.company_network import running
from tests.stand_ins.registry import Registry, server_for

_HAND_OVER_LISTENER = """
import socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])
"""


def ctr(node, *arguments):
    return as_root("ctr", f"--address={node.containerd_socket}", "--namespace=k8s.io", *arguments)


def sandbox_documents(node):
    """Returns the manifest and the configuration of the sandbox's image."""
    listed = ctr(node, "images", "list", f"name=={qualified(SANDBOX_IMAGE)}").splitlines()[1]
    manifest = json.loads(ctr(node, "content", "get", listed.split()[2]))
    return manifest, json.loads(ctr(node, "content", "get", manifest["config"]["digest"]))


class NodeRegistry(Registry):
    """It serves no layers, since the nodes have them."""

    def __init__(self, node):
        super().__init__()
        self._manifest_and_config = sandbox_documents(node)

    def push(self, name, word):
        """Points the name at an index of two architectures. Its image has WORD in its variables."""
        manifest, config = self._manifest_and_config
        settings = config["config"] | {"Env": [*config["config"].get("Env", []), f"WORD={word}"]}
        settings["Labels"] = {"name": f"{self.host}/{name}"}
        entries = []
        for architecture in ("s390x", config["architecture"]):
            own = self.store(config | {"architecture": architecture, "config": settings})
            entry = self.store(manifest | {"config": manifest["config"] | own})
            platform = {"os": "linux", "architecture": architecture}
            entries.append(entry | {"mediaType": manifest["mediaType"], "platform": platform})
        index = {"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json"}
        self.documents[name] = self.documents[self.store(index | {"manifests": entries})["digest"]]
        return f"{self.host}/{name}"


def _listener_in(node, port):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        enter = ["nsenter", f"--target={node.supervisor.pid}", "--net"]
        command = [*ROOT, *enter, sys.executable, "-c", _HAND_OVER_LISTENER, str(port)]
        subprocess.run(command, stdin=theirs, check=True, timeout=60)
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


@contextmanager
def node_registry(home):
    nodes = control.find_all(home)
    registry = NodeRegistry(nodes[0])
    with ExitStack() as stack:
        port = stack.enter_context(running(server_for(registry))).server_port
        registry.host = registry.blob_host = f"127.0.0.1:{port}"
        for node in nodes:
            server = server_for(registry)
            server.socket.close()
            server.socket = _listener_in(node, port)
            stack.enter_context(running(server))
            stack.callback(forget_images, node, registry.host)
        yield registry


def forget_images(node, prefix):
    """Deletes the node's images whose names begin so, and the names by ID that they have too."""
    rows = [line.split() for line in ctr(node, "images", "list").splitlines()[1:]]
    digests = {row[2] for row in rows if row[0].startswith(prefix)}
    if names := [row[0] for row in rows if row[2] in digests]:
        ctr(node, "images", "delete", *names)
