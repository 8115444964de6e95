"""A scripted stand-in for a model, which fails on a schedule. It needs only the standard library.

PLAN gives each task's replies, and its faults by where it runs: "alone", or the number of a stream's try.
The experiment posts that for each pod's address to /pods. A slow reply takes SLOW_SECONDS.
"""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PLAN = json.loads(os.environ["PLAN"])
PLACES, FAILING = {}, {}

# How providers spell a fault, by name: the status and the body.
FAULTS = {
    "overloaded": (529, {"error": {"type": "overloaded_error", "message": "Overloaded"}}),
    "throttled": (429, {"error": {"code": "rate_limit_exceeded", "message": "Slow down"}}),
    "throttled in a 200": (200, {"error": {"code": 429, "message": "Provider returned error"}}),
    "bad gateway in a 200": (200, {"error": {"code": 502, "message": "Provider returned error"}}),
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        while self.client_address[0] not in PLACES:
            time.sleep(0.05)
        self.answer(200, {})

    def do_POST(self):
        body = json.loads(self.body())
        if self.path == "/pods":
            PLACES.update(body)
            self.answer(200, {})
            return
        if self.headers["Authorization"] != f"Bearer {os.environ['MODEL_KEY']}":
            self.answer(401, {"error": {"message": "The key is wrong."}})
            return
        address, task, turn = self.client_address[0], body.get("user"), len(body["messages"]) - 1
        plan = PLAN.get(task, {"replies": ["OK"], "faults": {}})
        where = PLACES[address]
        # Every conversation begins well, so that the fault comes in the middle of the work.
        if turn == 1 and where in plan["faults"] and FAILING.setdefault((task, where), address) == address:
            fault = plan["faults"][where]
            if fault != "slow":
                self.answer(*FAULTS[fault])
                return
            time.sleep(float(os.environ["SLOW_SECONDS"]))
        message = {"role": "assistant", "content": plan["replies"][min(turn, len(plan["replies"]) - 1)]}
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        self.answer(200, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})

    def body(self):
        if length := self.headers["Content-Length"]:
            return self.rfile.read(int(length))
        # kubectl sends a small body as one chunk.
        chunk = self.rfile.read(int(self.rfile.readline(), 16))
        self.rfile.read(len(b"\r\n0\r\n\r\n"))
        return chunk

    def answer(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


ThreadingHTTPServer(("", 8000), Handler).serve_forever()
