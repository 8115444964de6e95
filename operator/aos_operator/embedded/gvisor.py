"""Offers gVisor as the RuntimeClass `gvisor`, on a host that has runsc."""

import json
from pathlib import Path

from aos_operator.embedded.node.configs import GVISOR_HANDLER, runsc_adapter
from aos_operator.embedded.node.control import Node
from aos_operator.host import tools
from aos_operator.host.commands import find_program

RUNTIME_CLASS = "gvisor"


def offer(node: Node) -> None:
    path = f"/apis/node.k8s.io/v1/runtimeclasses/{RUNTIME_CLASS}"
    if not find_program("runsc") or node.reader().get(path):
        return
    adapter = runsc_adapter(node.home)
    adapter.write_bytes((Path(__file__).parent / "node" / adapter.name).read_bytes())
    adapter.chmod(0o700)
    runtime_class = {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": RUNTIME_CLASS},
        "handler": GVISOR_HANDLER,
    }
    manifest = node.home.node / "gvisor.json"
    manifest.write_text(json.dumps(runtime_class))
    tools.kubectl(node.home, "apply", "--server-side", "--filename", manifest)
