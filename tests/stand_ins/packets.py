"""Records what the programs in this network namespace try to reach. The namespace has only loopback."""

import socket
import struct
import subprocess
import threading

_EVERY_PROTOCOL = 3
_IPV4, _IPV6 = 0x0800, 0x86DD
_SYN = 0x02
_END = b"the watch is over"


class Watch:
    """Gives every address to loopback, so that an attempt is a packet and not an error in its sender."""

    def __init__(self):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "this needs a namespace of its own"
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        for family in ("-4", "-6") if socket.has_dualstack_ipv6() else ("-4",):
            subprocess.run(["ip", family, "route", "add", "local", "default", "dev", "lo"], check=True)
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_EVERY_PROTOCOL))
        self._socket.setsockopt(socket.SOL_SOCKET, 33, 256 << 20)  # SO_RCVBUFFORCE, so that none is dropped
        self._attempts = set()
        self._thread = threading.Thread(target=self._record, daemon=True)
        self._thread.start()

    def finish(self):
        """Returns each name that was looked up, and each address beyond 127.0.0.1 and ::1 that was tried."""
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(_END, ("127.0.0.1", 9))
        self._thread.join(60)
        assert not self._thread.is_alive()
        return sorted(self._attempts)

    def _record(self):
        while True:
            packet, (_, protocol, *_) = self._socket.recvfrom(512)
            if packet.endswith(_END):
                break
            if attempt := _attempt(protocol, packet):
                self._attempts.add(attempt)


def _attempt(protocol, packet):
    if protocol == _IPV4:
        kind, rest = packet[9], packet[(packet[0] & 15) * 4 :]
        address = socket.inet_ntop(socket.AF_INET, packet[16:20])
    elif protocol == _IPV6:
        kind, rest, address = packet[6], packet[40:], socket.inet_ntop(socket.AF_INET6, packet[24:40])
    else:
        return None
    if kind != socket.IPPROTO_UDP and not (kind == socket.IPPROTO_TCP and rest[13] == _SYN):
        return None
    (port,) = struct.unpack_from("!H", rest, 2)
    if port == 53 and kind == socket.IPPROTO_UDP:
        return _name(rest[20:])
    return None if address in ("127.0.0.1", "::1") and port != 53 else f"{address} port {port}"


def _name(question):
    labels = []
    while question and question[0]:
        labels.append(question[1 : 1 + question[0]].decode(errors="replace"))
        question = question[1 + question[0] :]
    return ".".join(labels)
