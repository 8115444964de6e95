"""A scripted Chat Completions server for replays, light enough to stream to hundreds of them on one core.

It runs in a test's event loop or in a pod. A PUT changes any of DEFAULTS and clears the log, and
a GET lists the requests. A request is identified by its session and its number of messages.
"""

import asyncio
import hashlib
import itertools
import json
import random
import time

MODEL = "replayed"
DEFAULTS = {
    "first": 0,  # seconds until the first token
    "gap": 0,  # seconds between tokens
    "tokens": 3,  # of reasoning, before the answer
    "spread": 0,  # each answer has up to this many tokens more or fewer
    "answer": {"content": "Done."},
    "answers": {},  # by "ORIGINAL ID/MESSAGES", in place of `answer`
    "faults": {},  # by "SESSION/MESSAGES", or "*": an HTTP status, "hang" or "disconnect"
    "stream": "",  # sent as it is, in place of an answer's events
    "usage": {},  # more fields for it
    "keeps_bodies": False,
    "requests_per_connection": None,  # it closes the connection at the next one, unread
}
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def digest_of(request):
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


def _chunk(data):
    event = b"data: %s\n\n" % data
    return b"%x\r\n%s\r\n" % (len(event), event)


def _event(delta=None, finish_reason=None, **more):
    """With as many fields as vLLM sends."""
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
    event = {"id": "chatcmpl-" + "0" * 32, "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    return _chunk(json.dumps(event | {"choices": [choice] * (delta is not None)} | more).encode())


_TOKEN = _event({"reasoning_content": " word"})


def _answer_events(message):
    """A call's arguments come in two pieces, as they do from a real server."""
    yield _event({key: message[key] for key in ("content", "reasoning_content") if key in message})
    for index, call in enumerate(message.get("tool_calls", [])):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        for function in ({"name": name, "arguments": text[:5]}, {"arguments": text[5:]}):
            yield _event({"tool_calls": [{"index": index, "function": function}]})
    yield _event({}, "stop")


class Server:
    def __init__(self):
        self.settings, self.log, self.connections = dict(DEFAULTS), [], 0
        self._prompts, self._random = set(), random.Random(0)

    async def serve(self, reader, writer):
        self.connections += 1
        try:
            for served in itertools.count():
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
                if served == self.settings["requests_per_connection"]:
                    return
                headers = {name.lower(): value for name, _, value in (it.partition(": ") for it in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                if first.startswith("POST"):
                    await self._answer(headers, body, reader, writer)
                elif first.startswith("PUT"):
                    self.settings, self.log = DEFAULTS | json.loads(body), []
                    _send_whole(writer, 200, {})
                else:
                    _send_whole(writer, 200, self.log)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()

    async def _answer(self, headers, body, reader, writer):
        began, settings, request = time.monotonic(), self.settings, json.loads(body)
        session, messages = headers.get("x-session-id", ""), request["messages"]
        entry = {"session": session, "messages": len(messages), "began": began, "ended": None}
        entry |= {"opening": str(messages[0]["content"])[:40], "key": headers.get("authorization")}
        if not settings["gap"]:
            entry["digest"] = digest_of(request)
        self.log.append(entry | {"body": request} if settings["keeps_bodies"] else entry)
        entry = self.log[-1]
        fault = settings["faults"].get(f"{session}/{len(messages)}", settings["faults"].get("*"))
        if isinstance(fault, int):
            _send_whole(writer, fault, {"error": {"message": "a scripted fault"}})
            return
        writer.write(_HEAD + _event({"role": "assistant", "content": None}))
        if stream := settings["stream"].encode():
            writer.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(stream), stream))
            return
        if fault:
            await reader.read(int(fault == "hang"))
            raise ConnectionError
        tokens = settings["tokens"] + self._random.randint(-settings["spread"], settings["spread"])
        for number in range(tokens):
            await asyncio.sleep(began + settings["first"] + number * settings["gap"] - time.monotonic())
            writer.write(_TOKEN)
        answer = settings["answers"].get(f"{session.partition('__repeat_')[0]}/{len(messages)}")
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": tokens} | settings["usage"]
        # Its cache holds whole first prompts, and nothing else.
        prompt = json.dumps(messages) if len(messages) <= 2 else None
        cached = usage["prompt_tokens"] - 1 if prompt in self._prompts else 0
        self._prompts |= {prompt} - {None}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        entry["ended"] = time.monotonic()
        writer.write(b"".join([*_answer_events(answer or settings["answer"]), _event(usage=usage)]))
        writer.write(_chunk(b"[DONE]"))
        await asyncio.sleep(0)
        writer.write(b"0\r\n\r\n")


def _send_whole(writer, status, body):
    content = json.dumps(body).encode()
    head = f"HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
    writer.write(head.encode() + content)


async def _main():
    await (await asyncio.start_server(Server().serve, port=8000, backlog=2048)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_main())
