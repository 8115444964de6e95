"""A TCP relay from loopback to a server, which a test can cut and restore."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from select import select


class _Line(socketserver.ThreadingTCPServer):
    daemon_threads = True
    is_cut = False

    @property
    def port(self):
        return self.server_address[1]

    def cut(self):
        self.is_cut = True

    def restore(self):
        self.is_cut = False


class _Copier(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as far:
            other = {self.request: far, far: self.request}
            while not self.server.is_cut:
                for end in select(list(other), [], [], 0.1)[0]:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)


@contextmanager
def relay(target):
    with _Line(("127.0.0.1", 0), _Copier) as line:
        line.target = target
        threading.Thread(target=line.serve_forever, daemon=True).start()
        try:
            yield line
        finally:
            line.cut()
            line.shutdown()
