"""Routes the cluster's egress to a simulated network, and serves there until its input ends. Needs root.

The forwarder runs in a new network namespace that stands in for the host. Its only neighbour is
a second one, which stands in for the internet. Neither has a link to the real host.
"""

import ctypes
import json
import os
import socket
import struct
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler, TCPServer, UDPServer

from aos_operator.embedded import egress
from aos_operator.embedded.node import control
from aos_operator.host.commands import output_of
from aos_operator.host.home import Home
from tests.stand_ins import timed_model
from tests.stand_ins.timed_model_pod import KEY

NAME = "models.example.test"
PORT = 8080
KEYLESS_PORT, KEYED_PORT = 8000, 8001  # of two models
HOST = "203.0.113.1"
NEIGHBOUR = "203.0.113.2"  # on the host's LAN, although its address is not private
PRIVATE = "192.168.7.7"
PUBLIC, ANOTHER_PUBLIC = "198.51.100.2", "198.51.100.3"
LINK_LOCAL = "169.254.7.7"
GREETING = "hello from outside"
_ROUTED = (PRIVATE, PUBLIC, ANOTHER_PUBLIC, LINK_LOCAL)
_RESOLVER = "127.0.0.53"
_NEW_NETWORK, _NEW_MOUNTS = 0x40000000, 0x00020000


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(GREETING.encode())


class WebServer(ThreadingHTTPServer):
    # HTTPServer's own would look up its name.
    server_bind = TCPServer.server_bind


class Resolver(BaseRequestHandler):
    """Knows one name, which has only an IPv4 address."""

    def handle(self):
        query, channel = self.request
        question = query[12 : query.index(0, 12) + 5]
        labels = b"".join(bytes([len(label)]) + label.encode() for label in NAME.split("."))
        is_known = question[:-5] == labels
        has_answer = is_known and question[-4:-2] == b"\0\1"
        header = query[:2] + struct.pack("!5H", 0x8180 if is_known else 0x8183, 1, has_answer, 0, 0)
        answer = struct.pack("!3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(PUBLIC)
        channel.sendto(header + question + (answer if has_answer else b""), self.client_address)


def unshare(flags):
    if ctypes.CDLL(None, use_errno=True).unshare(flags) != 0:
        raise OSError(ctypes.get_errno(), "cannot create a namespace")


def ip(*commands):
    for command in commands:
        output_of(["ip", *command.split()])


def serve(server):
    threading.Thread(target=server.serve_forever, daemon=True).start()


def build(scratch):
    """Leaves this process in the stand-in for the host."""
    unshare(_NEW_NETWORK | _NEW_MOUNTS)
    output_of(["mount", "--no-mtab", "--make-rprivate", "/"])
    outside = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    ip("link set lo up")
    serve(WebServer(("", PORT), Greeter))
    serve(timed_model.Server(("", KEYLESS_PORT), ""))
    serve(timed_model.Server(("", KEYED_PORT), KEY))

    unshare(_NEW_NETWORK)
    place = f"/proc/{os.getpid()}/fd/{outside}"
    ip("link set lo up", f"link add near type veth peer name far netns {place}")
    for command in (
        f"address add {NEIGHBOUR}/24 dev far",
        *(f"address add {it}/32 dev far" for it in _ROUTED),
        "link set far up",
    ):
        output_of(["nsenter", f"--net={place}", "ip", *command.split()])
    ip(
        f"address add {HOST}/24 dev near",
        "link set near up",
        *(f"route add {it} via {NEIGHBOUR}" for it in _ROUTED),
    )
    serve(WebServer(("", PORT), Greeter))
    serve(UDPServer((_RESOLVER, 53), Resolver))
    (scratch / "resolv.conf").write_text(f"nameserver {_RESOLVER}\n")
    output_of(["mount", "--no-mtab", "--bind", scratch / "resolv.conf", "/etc/resolv.conf"])

    assert {
        link["ifname"] for link in json.loads(output_of(["ip", "-json", "link", "show", "up"])) if link
    } == {"lo", "near"}
    # Whatever keeps a pod from these, it is not that nothing listens.
    for address in ("127.0.0.1", HOST, NEIGHBOUR, *_ROUTED):
        socket.create_connection((address, PORT), timeout=10).close()


def main(home):
    node = control.find(home)
    # With the real network still at hand for apt.
    egress.install(node, lambda message: print(message, file=sys.stderr))
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch))
        egress.enable(node)
        print("open", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main(Home(Path(sys.argv[1])))
