"""A proxy that serves only CONNECT, and tunnels every host to one port of its own loopback.

So a client that reaches a made-up name has gone through it. It needs only python3.
"""

import base64
import select
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        is_allowed = self.server.authorization in (None, self.headers["Proxy-Authorization"])
        self.send_response(200 if is_allowed else 407)
        self.end_headers()
        if is_allowed:
            self.server.tunnels.append(self.path)
            with (
                suppress(OSError),
                socket.create_connection(("127.0.0.1", self.server.target_port)) as target,
            ):
                other = {self.connection: target, target: self.connection}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(2**16):
                    other[source].sendall(data)

    def log_message(self, *_):
        pass


def server(address, target_port, credentials=None):
    """`credentials` is USER:PASSWORD. With none, anyone may use it."""
    made = ThreadingHTTPServer(address, Handler)
    made.target_port, made.tunnels = target_port, []
    made.authorization = credentials and f"Basic {base64.b64encode(credentials.encode()).decode()}"
    return made
