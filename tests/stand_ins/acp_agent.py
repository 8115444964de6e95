"""A small agent that speaks the Agent Client Protocol. It runs the Python in each prompt's lines `do: ...`.

It needs only the standard library, since `command` puts this file's text in a sandbox.
"""

import json
import os
import queue
import shlex
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

HELLO = {
    "protocolVersion": 1,
    "agentInfo": {"name": "stand-in", "version": "1.2.3"},
    "agentCapabilities": {"mcpCapabilities": {"http": True}},
}
SESSION = {"sessionId": "s", "modes": {"availableModes": [{"id": "ask"}, {"id": "yolo"}]}}
ANSWERS = {"initialize": HELLO, "session/new": SESSION, "session/set_mode": None, "authenticate": {}}
STEERING = {"steering": {"supported": True}}

seen, replies, cancelled, lock = {}, queue.Queue(), threading.Event(), threading.RLock()
steered = threading.Event()
inbox, history = [], []  # the messages of the turn that is running, and all so far
stop = "end_turn"


def command(set_up=""):
    """The shell text that starts this agent. `set_up` is Python that runs first."""
    return shlex.join(["exec", "python3", "-c", f"{Path(__file__).read_text()}\n{set_up}\nmain()"])


def send(**message):
    with lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": str(text)})


def ask(method, **params):
    send(id="mine", method=method, params=params)
    return replies.get()


def sh(script):
    subprocess.run(script, shell=True, stdout=sys.stderr, check=True)


def call_model(**fields):
    body = {"model": os.environ["AOS_MODEL_NAME"], "messages": [{"role": "user", "content": "Hi"}], **fields}
    request = urllib.request.Request(
        os.environ["AOS_MODEL_URL"] + "/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    return urllib.request.urlopen(request).read()


def take_turn(id):
    global stop
    stop = "end_turn"
    while True:
        try:
            for line in inbox[0].splitlines():
                if line.startswith("do: ") and not cancelled.is_set():
                    exec(line.removeprefix("do: "), globals())
        except Exception as error:
            with lock:
                inbox.clear()
                return send(id=id, error={"code": -32603, "message": repr(error)})
        with lock:
            inbox.pop(0)
            if not inbox:
                return send(id=id, result={"stopReason": "cancelled" if cancelled.is_set() else stop})


def receive(params):
    history.append(params["prompt"][0]["text"])
    inbox.append(history[-1])


def steer(id, params):
    if inbox:
        receive(params)
        steered.set()
    send(id=id, result={"outcome": "injected" if inbox else "promptRequired"})


def handle(id=None, method=None, params=None, **reply):
    seen[method] = params
    if method is None:
        replies.put(reply.get("result") or reply["error"])
    elif method == "session/cancel":
        cancelled.set()
    elif method == "_session/steering":
        steer(id, params)
    elif method == "session/prompt" and inbox:
        send(id=id, error={"code": -32600, "message": "a turn is running"})
    elif method == "session/prompt":
        cancelled.clear()
        receive(params)
        threading.Thread(target=take_turn, args=[id], daemon=True).start()
    elif isinstance(ANSWERS[method], int):
        send(id=id, error={"code": ANSWERS[method], "message": "no"})
    else:
        send(id=id, result=ANSWERS[method])


def main():
    for line in sys.stdin:
        with lock:
            handle(**json.loads(line))
