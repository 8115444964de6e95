"""One errand as an agent does it in each API, and stored runs that hold any traffic."""

import json
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator.store.exchanges import Exchange, Packer
from aos_operator.stream import journal
from aos_operator.stream.events import Turn
from tests.stand_ins.sample_runs import MODEL, rush
from tests.stand_ins.stored_run import Work, stored_run
from tests.task_folders import write

APIS = ("chat", "responses", "anthropic", "gemini")
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
BASH = {"name": "bash", "description": "Runs it."}
PNG = "iVBORw0KGgo="
PNG_URL = f"data:image/png;base64,{PNG}"
LS, ARGUMENTS = {"command": "ls"}, '{"command":"ls"}'


def errand(api):
    """Returns two requests with their replies: the model thinks and calls `ls`, sees an image, and ends."""
    key, fixed, opening, answer, result, replies = _ERRANDS[api]()
    histories = ([opening], [opening, *answer, result])
    start = fixed.pop(key, [])
    return [(fixed | {key: start + it}, reply) for it, reply in zip(histories, replies, strict=True)]


def _chat():
    fixed = {
        "messages": [{"role": "system", "content": "Be brief."}],
        "tools": [{"type": "function", "function": BASH | {"parameters": SCHEMA}}],
        "tool_choice": "required",
        "max_tokens": 500,
        "temperature": 0,
    }
    call = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": ARGUMENTS}}
    answer = {"role": "assistant", "content": "Looking.", "reasoning_content": "Hm.", "tool_calls": [call]}
    seen = [{"type": "text", "text": "a.png"}, {"type": "image_url", "image_url": {"url": PNG_URL}}]
    result = {"role": "tool", "tool_call_id": "c1", "content": seen}
    replies = [{"choices": [{"message": it}]} for it in (answer, {"content": "Done."})]
    return "messages", fixed, {"role": "user", "content": "List."}, [answer], result, replies


def _responses():
    def said(text):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}

    fixed = {
        "instructions": "Be brief.",
        "tools": [{"type": "function", **BASH, "parameters": SCHEMA}],
        "tool_choice": "required",
        "max_output_tokens": 500,
        "temperature": 0,
    }
    answer = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        said("Looking."),
        {"type": "function_call", "call_id": "c1", "name": "bash", "arguments": ARGUMENTS},
    ]
    seen = [{"type": "input_text", "text": "a.png"}, {"type": "input_image", "image_url": PNG_URL}]
    result = {"type": "function_call_output", "call_id": "c1", "output": seen}
    opening = {"role": "user", "content": [{"type": "input_text", "text": "List."}]}
    replies = [{"id": "resp_1", "output": answer}, {"id": "resp_2", "output": [said("Done.")]}]
    return "input", fixed, opening, answer, result, replies


def _anthropic():
    system = ("x-anthropic-billing-header: cc_version=2", "Be brief.")
    fixed = {
        "system": [{"type": "text", "text": it} for it in system],
        "tools": [BASH | {"input_schema": SCHEMA}],
        "tool_choice": {"type": "any"},
        "max_tokens": 500,
        "temperature": 0,
    }
    answer = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "c1", "name": "bash", "input": LS},
    ]
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    seen = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "a.png"}, image]}
    replies = [{"content": answer}, {"content": [{"type": "text", "text": "Done."}]}]
    opening, result = {"role": "user", "content": "List."}, {"role": "user", "content": [seen]}
    return "messages", fixed, opening, [{"role": "assistant", "content": answer}], result, replies


def _gemini():
    schema = {"type": "OBJECT", "properties": {"command": {"type": "STRING"}}}
    fixed = {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [BASH | {"parameters": schema}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
        "generationConfig": {"maxOutputTokens": 500, "temperature": 0},
    }
    call = {"functionCall": {"id": "c1", "name": "bash", "args": LS}, "thoughtSignature": "s"}
    answer = {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "Looking."}, call]}
    image = {"inlineData": {"mimeType": "image/png", "data": PNG}}
    seen = {"name": "bash", "response": {"output": "a.png"}, "parts": [image]}
    result = {"role": "user", "parts": [{"functionResponse": seen}]}
    replies = [{"candidates": [{"content": it}]} for it in (answer, {"parts": [{"text": "Done."}]})]
    return "contents", fixed, {"parts": [{"text": "List."}]}, [answer], result, replies


_ERRANDS = dict(zip(APIS, (_chat, _responses, _anthropic, _gemini), strict=True))


class Sent(NamedTuple):
    request: dict | None  # None if it was not stored
    reply: dict
    changes: dict = {}  # to its Turn  # noqa: RUF012


def run_with_traffic(folder, traffic, ids="a", **spec):
    manifest = rush(
        ids=ids, **{"policies": [], "model": MODEL, "agent": {"kind": "command", "command": "x"}} | spec
    )
    return add_traffic(stored_run(folder, manifest, lambda *_: Work(turns=len(traffic))), traffic)


def add_traffic(folder, traffic):
    """In every trial, each task sends the traffic. Request n is sent at 10 n seconds and takes one."""
    for path in folder.glob("trials/*/0/journal.jsonl"):
        events, packer, count = journal.decode(path.read_bytes()), Packer(), 0
        for index, turn in enumerate(events):
            if isinstance(turn, Turn):
                number = sum(isinstance(it, Turn) and it.task == turn.task for it in events[:index])
                (request, reply, changes), count = Sent(*traffic[number]), count + 1
                exchange = Exchange(json.dumps(request).encode(), json.dumps(reply).encode())
                packed = packer.pack(count, exchange, turn.task) if request is not None else b""
                write(path.parent, {f"turns/{turn.pod}/{count}.bin": packed})
                usual = {"number": count, "size": len(packed), "sent": 10 * number, "latency": 1, "queued": 0}
                events[index] = replace(turn, **usual | changes)
        path.write_bytes(journal.encode(events))
    return folder
