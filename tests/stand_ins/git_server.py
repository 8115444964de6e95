"""Serves a folder of repositories with git's own http-backend. It needs only python3 and git.

/moved/PATH redirects to PATH on this server, /away/PATH to it under another name, and /slow never answers.
"""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        _, first, rest = self.path.split("/", 2)
        if first == "slow":
            threading.Event().wait(10)
        elif first in ("moved", "away"):
            host = self.headers["Host"] if first == "moved" else f"localhost:{self.server.server_port}"
            self.send_response(301)
            self.send_header("Location", f"http://{host}/{rest}")
            self.end_headers()
        else:
            self.run_backend()

    def do_POST(self):
        self.run_backend()

    def run_backend(self):
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.server.root,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.run(["git", "http-backend"], input=request, env=env, capture_output=True).stdout
        self.send_response(int(answer[8:11]) if answer.startswith(b"Status:") else 200)
        self.flush_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


def server(root, address):
    made = ThreadingHTTPServer(address, Handler)
    made.root = str(root)
    return made


if __name__ == "__main__":
    server(sys.argv[1], ("", 8000)).serve_forever()
