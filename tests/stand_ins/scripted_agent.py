"""What a scripted in-house agent needs, from the standard library alone."""

import http.client
import json
import os
from pathlib import Path
from textwrap import dedent
from urllib.parse import urlsplit


def post(url, body, headers=(), connection=None):
    address = urlsplit(url)
    connection = connection or http.client.HTTPConnection(address.netloc)
    connection.request(
        "POST", address.path, json.dumps(body), {"Content-Type": "application/json", **dict(headers)}
    )
    return connection.getresponse()


def ask(**script):
    """One turn. Returns its status and body."""
    answer = post(
        os.environ["AOS_MODEL_URL"] + "/chat/completions",
        {"model": os.environ["AOS_MODEL_NAME"], "script": script},
    )
    return answer.status, answer.read().decode()


class Pool:
    def __init__(self, url=None):
        self.url = url or os.environ["AOS_MCP_URL"]
        self.connection = http.client.HTTPConnection(urlsplit(self.url).netloc)
        self.headers = {"Accept": "application/json, text/event-stream"}
        self.number = 0
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "script", "version": "1"},
        }
        answer = self.send("initialize", hello)
        self.headers |= {
            "Mcp-Session-Id": answer.getheader("Mcp-Session-Id"),
            "MCP-Protocol-Version": "2025-06-18",
        }
        answer.read()
        post(
            self.url, {"jsonrpc": "2.0", "method": "notifications/initialized"}, self.headers, self.connection
        ).read()

    def send(self, method, params):
        self.number += 1
        message = {"jsonrpc": "2.0", "id": self.number, "method": method, "params": params}
        return post(self.url, message, self.headers, self.connection)

    def __call__(self, tool, **arguments):
        lines = self.send("tools/call", {"name": tool, "arguments": arguments}).read().decode().splitlines()
        (data,) = (line.removeprefix("data:") for line in lines if line.startswith("data:"))
        return json.loads(json.loads(data)["result"]["content"][0]["text"])


def with_script(script):
    """spec.agent for a script that may use all of the above."""
    library = Path(__file__).read_text().partition("\ndef with_script")[0]
    return {"kind": "command", "command": f"#!/usr/bin/python3 -u\n{library}\n{dedent(script)}"}
