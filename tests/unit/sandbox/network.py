"""A network namespace that several sandboxes share, as a pod's containers do."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

from tests.e2e.node_tools import ROOT as AS_ROOT

# Brings loopback up, hands over a listener, and holds the namespace until its input closes.
HOLDER = """
import fcntl, os, socket, struct
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
link, listener = socket.socket(fileno=0), socket.create_server(("127.0.0.1", 0))
socket.send_fds(link, [str(os.getpid()).encode()], [listener.fileno()])
link.recv(1)
"""


class Network(NamedTuple):
    listener: socket.socket
    prefix: list[str]  # runs a command in it


@contextmanager
def private_network():
    ours, theirs = socket.socketpair()
    with theirs:
        holder = subprocess.Popen([*AS_ROOT, "unshare", "--net", sys.executable, "-c", HOLDER], stdin=theirs)
    with holder, ours:
        pid, (file,), *_ = socket.recv_fds(ours, 32, 1)
        with socket.socket(fileno=file) as listener:
            yield Network(listener, ["nsenter", f"--net=/proc/{int(pid)}/ns/net"])
