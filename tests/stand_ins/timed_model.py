"""A stand-in for a model endpoint, with known delays and token counts. It is not a model.

It needs only the standard library, so it runs in a pod as well as in a thread. Each request says how it
is to be answered, in a field `script` with any of the keys in DEFAULTS.
"""

import json
import os
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "timed"
INPUT, CACHED = 1000, 600
DEFAULTS = {"first": 0, "gap": 0, "tokens": 5, "status": 200, "usage": True, "break_off": False}


def chat_completions(tokens, usage):
    usage = usage and {
        "prompt_tokens": INPUT,
        "completion_tokens": tokens,
        "total_tokens": INPUT + tokens,
        "prompt_tokens_details": {"cached_tokens": CACHED},
    }
    base = {"id": "1", "created": 1, "model": MODEL}

    def chunk(delta, finish=None):
        return base | {
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        }

    message = {"role": "assistant", "content": "é" * tokens}
    whole = base | {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
    }
    closing = [chunk({}, "stop"), chunk({}) | {"choices": [], "usage": usage or None}, "[DONE]"]
    return (
        whole | {"usage": usage or None},
        [chunk({"role": "assistant", "content": ""})],
        chunk({"content": "é"}),
        closing,
    )


def responses(tokens, usage):
    usage = usage and {
        "input_tokens": INPUT,
        "output_tokens": tokens,
        "input_tokens_details": {"cached_tokens": CACHED},
    }
    item = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "é" * tokens}],
    }
    whole = {"id": "1", "object": "response", "status": "completed", "output": [item], "usage": usage or None}
    opening = [{"type": "response.created", "response": {"id": "1", "usage": None}}]
    return (
        whole,
        opening,
        {"type": "response.output_text.delta", "delta": "é"},
        [{"type": "response.completed", "response": whole}],
    )


def messages(tokens, usage):
    read = (
        {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
        if usage
        else {}
    )
    written = {"output_tokens": tokens} if usage else {}
    start = {"id": "1", "type": "message", "role": "assistant", "model": MODEL, "content": [], "usage": read}
    whole = start | {"content": [{"type": "text", "text": "é" * tokens}], "usage": read | written}
    opening = [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    ]
    token = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "é"}}
    closing = [
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": written},
        {"type": "message_stop"},
    ]
    return whole, opening, token, closing


ROUTES = {"/v1/chat/completions": chat_completions, "/v1/responses": responses, "/v1/messages": messages}


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {data if data == '[DONE]' else json.dumps(data, ensure_ascii=False)}\n\n".encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        if __name__ == "__main__":  # in a pod, whose log a test can read
            print(self.requestline, flush=True)

    def do_GET(self):
        self.send_json(200, {"most_at_once": self.server.most_at_once, "requests": self.server.count})

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.last_request = (self.path, self.headers, raw)
        body, route = json.loads(raw), ROUTES.get(self.path.partition("?")[0])
        script = DEFAULTS | body.get("script", {})
        key = self.headers.get("x-api-key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        if route is None:
            self.refuse(404, f"no route {self.path}")
        elif key != self.server.key:
            self.refuse(401, f"Incorrect API key provided: {key}")
        elif body["model"] != MODEL:
            self.refuse(404, f"The model {body['model']} does not exist")
        elif script["status"] != 200:
            self.refuse(script["status"], script.get("message", "Slow down"))
        else:
            self.answer(route(script["tokens"], script["usage"]), script, body.get("stream"))

    def answer(self, parts, script, is_streamed):
        whole, opening, token, closing = parts
        if not is_streamed:
            with self.server.counting():
                time.sleep(script["first"])
            self.send_json(200, whole)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.server.last_response = b""
        self.send_events(opening)
        began = time.monotonic()
        for index in range(script["tokens"]):
            time.sleep(max(0, began + script["first"] + index * script["gap"] - time.monotonic()))
            self.send_events([token])
        if script["break_off"]:
            self.close_connection = True
        else:
            self.send_events(closing)
            self.wfile.write(b"0\r\n\r\n")

    def send_events(self, events):
        content = b"".join(map(event, events))
        self.server.last_response += content
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))

    def refuse(self, status, message):
        self.send_json(status, {"error": {"message": message}})

    def send_json(self, status, body):
        self.server.last_response = content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(content)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address, key):
        super().__init__(address, Handler)
        self.key = key
        self.last_request, self.last_response = None, b""
        self.count = self.at_once = self.most_at_once = 0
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
