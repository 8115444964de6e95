"""A stand-in for a model, which leads real coding agents through tasks whose solutions it is given.

It measures nothing about any model. Each reply follows from the conversation alone.
It runs in a pod, so it and the files beside it use only the standard library.

    MODEL_NAME=... MODEL_KEY=... python3 agent_model.py PORT TASKS.json
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from agent_moves import next_move
from agent_wire import APIS, Usage, count_tokens


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.admit(["/v1/models"]):
            self.send_json(200, {"object": "list", "data": [{"id": self.server.model, "object": "model"}]})

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.admit([*APIS, "/v1/messages/count_tokens"]):
            return
        request = json.loads(body)
        if request.get("model") != self.server.model:
            self.refuse(404, "not_found_error", f"There is no model {request.get('model')!r}.")
        elif self.route not in APIS:
            self.send_json(200, {"input_tokens": count_tokens(request)})
        else:
            self.answer(APIS[self.route], request)

    @property
    def route(self):
        return self.path.partition("?")[0]

    def admit(self, routes):
        keys = (self.headers.get("x-api-key"), self.headers.get("Authorization", "").removeprefix("Bearer "))
        if self.server.key not in keys:
            self.refuse(401, "authentication_error", "The key is wrong.")
        elif self.route not in routes:
            self.refuse(404, "not_found_error", f"There is no {self.route}.")
        else:
            return True
        return False

    def answer(self, api, request):
        move = next_move(api.read(request), self.server.tasks)
        self.log_message("%s", str(move)[:200])
        reply = api.reply(request, move, Usage(count_tokens(request), count_tokens(move)))
        if not request.get("stream"):
            self.send_json(200, reply)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in [*api.stream(request, reply), ""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event.encode()), event.encode()))

    def refuse(self, status, kind, message):
        self.send_json(status, {"type": "error", "error": {"type": kind, "message": message}})

    def send_json(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("", int(sys.argv[1])), Handler)
    server.model, server.key = os.environ["MODEL_NAME"], os.environ["MODEL_KEY"]
    server.tasks = json.loads(Path(sys.argv[2]).read_text())
    server.serve_forever()
