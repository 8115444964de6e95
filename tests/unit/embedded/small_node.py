"""A node with pods and hosts around it, all in new network namespaces that have no link to a real one."""

import ctypes
import os
import select
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from aos_operator.embedded.enforcer import nftables

NODE = "198.19.213.2"
PORTS = (("TCP", 80), ("TCP", 81), ("TCP", 90), ("UDP", 80))
_KINDS = {"TCP": socket.SOCK_STREAM, "UDP": socket.SOCK_DGRAM}
_NEW_NETWORK = 0x40000000
_LIBC = ctypes.CDLL(None)


class Namespace:
    """Runs functions in a thread that stays in the namespace."""

    def __init__(self, stack):
        self._thread = stack.enter_context(ThreadPoolExecutor(1))
        assert self.run(_LIBC.unshare, _NEW_NETWORK) == 0
        self.id = self.run(lambda: Path("/proc/thread-self").resolve().name)
        self.listeners = {}
        for protocol, port in PORTS:
            listener = self.listeners[protocol, port] = stack.enter_context(self.socket(protocol))
            listener.bind(("", port))
            if protocol == "TCP":
                listener.listen(64)
        # Otherwise only the first few refusals of UDP would be sent.
        self.run(Path("/proc/sys/net/ipv4/icmp_ratemask").write_text, "0")

    def run(self, function, *arguments):
        return self._thread.submit(function, *arguments).result()

    def ip(self, *commands):
        self.run(
            lambda: subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
        )

    def socket(self, protocol):
        return self.run(socket.socket, socket.AF_INET, _KINDS[protocol])


class SmallNode:
    def __init__(self):
        self.stack = ExitStack()
        self.hosts = {NODE: Namespace(self.stack)}
        self._node, self._table = self.hosts[NODE], None
        self._node.ip("link set lo up", f"address add {NODE}/32 dev lo")
        self._node.run(Path("/proc/sys/net/ipv4/ip_forward").write_text, "1")

    def attach(self, address, link):
        """Adds a pod, if the link's name begins with veth, or else a host or another node's pod."""
        host = self.hosts[address] = Namespace(self.stack)
        self._node.ip(
            f"link add {link} up type veth peer name eth0 netns {host.id}",
            f"address add {NODE}/32 dev {link}",
            f"route replace {address} dev {link}",
        )
        host.ip(
            "link set eth0 up",
            f"address add {address} dev eth0",
            f"route add default via {NODE} dev eth0 onlink",
        )

    def install(self, table, *, is_restart=False):
        self._node.run(nftables.change, None if is_restart else self._table, table)
        self._table = table

    def send(self, source, target, port=PORTS[0], patience=30):
        """Returns "open", "refused", or "silent" if nothing has happened after `patience` seconds."""
        listener = self.hosts[target].listeners[port]
        with self.hosts[source].socket(port[0]) as client:
            client.setblocking(False)
            client.connect_ex((target, port[1]))
            if port[0] == "UDP":
                client.send(b"?")
            ready = select.select([listener, client], [], [], patience)[0]
            if listener not in ready:
                return "refused" if ready else "silent"
            if port[0] == "UDP":
                os.read(listener.fileno(), 1)
            else:
                listener.accept()[0].close()
            return "open"

    def connect(self, source, target):
        """Returns both ends of a TCP connection."""
        client = self.stack.enter_context(self.hosts[source].socket("TCP"))
        client.settimeout(30)
        client.connect((target, PORTS[0][1]))
        return client, self.stack.enter_context(self.hosts[target].listeners[PORTS[0]].accept()[0])
