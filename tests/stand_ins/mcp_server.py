"""An MCP server whose one tool, word_over_TRANSPORT, tells a word. It uses only the standard library.

python3 mcp_server.py stdio WORD
python3 mcp_server.py http|sse WORD PORT
"""

import json
import queue
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TRANSPORT, WORD = sys.argv[1:3]


def answer(request):
    """None for a notification."""
    if "id" not in request:
        return None
    tool = {
        "name": f"word_over_{TRANSPORT}",
        "description": "Tells a word.",
        "inputSchema": {"type": "object"},
    }
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": TRANSPORT, "version": "1"},
        },
        "ping": {},
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [{"type": "text", "text": WORD}]},
    }
    result = results.get(request["method"])
    body = {"error": {"code": -32601, "message": "no such method"}} if result is None else {"result": result}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **body})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if TRANSPORT != "sse":
            self.send_error(405)
            return
        path = f"/{uuid.uuid4()}"
        replies = self.server.streams[path] = queue.Queue()
        self.begin(200, "text/event-stream")
        self.wfile.write(f"event: endpoint\ndata: {path}\n\n".encode())
        while True:
            if reply := replies.get():
                self.wfile.write(f"event: message\ndata: {reply}\n\n".encode())

    def do_POST(self):
        reply = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if TRANSPORT == "sse":
            self.server.streams[self.path].put(reply)
            reply = None
        self.begin(200 if reply else 202, "application/json")
        self.wfile.write((reply or "").encode())

    def begin(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()


if TRANSPORT == "stdio":
    for line in sys.stdin:
        if message := answer(json.loads(line)):
            print(message, flush=True)
else:
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[3])), Handler)
    server.streams = {}
    server.serve_forever()
