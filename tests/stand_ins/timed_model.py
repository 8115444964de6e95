"""The scripted model as an endpoint outside the proctor: it demands a key, and remembers what it was sent.

It runs in a thread, or in a pod of the operator's image. Each request says how it is to be answered, in a
field `script` with any of the keys in DEFAULTS.
"""

import json
import os
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aos_operator.scripted.model import Request, Response, ScriptedModel
from aos_operator.scripted.script import Fault, Line, Script

MODEL = "timed"
INPUT, CACHED = 1000, 600
DEFAULTS = {"first": 0, "gap": 0, "tokens": 5, "status": 200, "usage": True, "break_off": False}


def respond(path, body):
    wish = DEFAULTS | body.get("script", {})
    if wish["status"] != 200:
        return _whole(wish["status"], {"error": {"message": wish.get("message", "Slow down")}})
    script = Script(
        (Line("é" * wish["tokens"]),),
        first_token_seconds=wish["first"],
        per_token_seconds=wish["gap"],
        input_tokens=INPUT,
        output_tokens=wish["tokens"],
        cached_percent=100 * CACHED // INPUT,
        fault_percents={Fault.DISCONNECT: 100 * wish["break_off"]},
    )
    path, _, query = path.partition("?")
    content = json.dumps(body | {"stream_options": {"include_usage": True}}).encode()
    response = ScriptedModel(MODEL, script).respond(Request("POST", path, content, "alt=sse" in query, ""))
    if wish["usage"]:
        return response
    return response._replace(pieces=[(due, it.replace(b'"usage', b'"other')) for due, it in response.pieces])


def _whole(status, body):
    return Response(status, "application/json", [(0, json.dumps(body).encode())])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        if __name__ == "__main__":  # in a pod, whose log a test can read
            print(self.requestline, flush=True)

    def do_GET(self):
        self.server.last_request = (self.path, self.headers, b"")
        self.send(_whole(200, {"most_at_once": self.server.most_at_once, "requests": self.server.count}))

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.last_request = (self.path, self.headers, raw)
        key = (
            self.headers["x-api-key"] or self.headers["x-goog-api-key"] or self.headers["Authorization"] or ""
        )
        if (key := key.removeprefix("Bearer ")) != self.server.key:
            self.send(_whole(401, {"error": {"message": f"Incorrect API key provided: {key}"}}))
        elif not self.path.startswith("/v1"):
            self.send(_whole(404, {"error": {"message": f"no route {self.path}"}}))
        else:
            self.send(respond(self.path, json.loads(raw)), is_turn=True)

    def send(self, response, is_turn=False):
        began, self.server.last_response = time.monotonic(), b"".join(it for _, it in response.pieces)
        after_first_token = self.server.after_first_token
        if is_turn and response.status == 200:
            with self.server.counting():
                self.server.may_answer.wait()
                time.sleep(response.pieces[0][0])
        self.send_response(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Retry-After", "1")
        self.end_headers()
        for due, piece in response.pieces:
            time.sleep(max(0, began + due - time.monotonic()))
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            if after_first_token and "é".encode() in piece:
                after_first_token()
                began, after_first_token = time.monotonic() - due, None
        if response.is_cut_short:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address, key):
        super().__init__(address, Handler)
        self.key = key
        self.last_request, self.last_response = None, b""
        self.count = self.at_once = self.most_at_once = 0
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.after_first_token = None  # a function that holds back the rest of a stream until it returns
        self._lock = threading.Lock()

    def handle_error(self, *_):
        """A client that leaves in mid-answer is one of the cases under test."""

    @contextmanager
    def counting(self):
        with self._lock:
            self.count += 1
            self.at_once += 1
            self.most_at_once = max(self.most_at_once, self.at_once)
        yield
        with self._lock:
            self.at_once -= 1


if __name__ == "__main__":
    Server(("", 8000), os.environ["MODEL_KEY"]).serve_forever()
