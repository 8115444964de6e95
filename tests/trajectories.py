"""Made-up files in MLPerf's format, and the requests that its rules give, worked out from the rows."""

import hashlib
import json
import os
from itertools import groupby

from aos_operator.api.model import API_VERSION

# The path of agentic_coding_2.5h.jsonl from mlcommons/endpoints, for the tests that can use it.
SAMPLE = os.environ.get("MLPERF_SAMPLE")
BASH = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}


def bash(*commands):
    calls = [
        {
            "id": f"call-{number}",
            "type": "function",
            "function": {"name": "bash", "arguments": json.dumps({"command": it})},
        }
        for number, it in enumerate(commands)
    ]
    return {"tool_calls": calls}


def conversation(name, commands=("ls", "python a.py"), delay=0, system="You fix bugs."):
    """Returns the rows of one request for each command, which is its recorded answer."""
    opening = {"role": "user", "content": f"Fix {name}.", "tools": [BASH]} | (
        {"system": system} if system else {}
    )
    result = {"role": "tool", "tool_results": [{"tool_call_id": "call-0", "content": "é ok"}]}
    rows = []
    for command in commands:
        rows.append(result | {"delay_seconds": delay} if rows else opening)
        rows.append({"role": "assistant", "reasoning_content": f"Try {command}.", **bash(command)})
    return [{"conversation_id": name, "turn": number, **row} for number, row in enumerate(rows, start=1)]


def write(path, *conversations):
    path.write_text("".join(json.dumps(row) + "\n" for rows in conversations for row in rows))
    return path


def read(path):
    rows = map(json.loads, path.read_text().splitlines())
    return [list(group) for _, group in groupby(rows, lambda it: it["conversation_id"])]


def _messages(row):
    if row["role"] == "tool":
        return [{"role": "tool", **it} for it in row["tool_results"]]
    return [{key: row[key] for key in ("role", "content", "reasoning_content", "tool_calls") if key in row}]


def _salt(text):
    return hashlib.blake2b(text.encode(), digest_size=2).hexdigest()


def expected_requests(rows, model, pass_number=1, **fields):
    """Yields each request of a conversation with the answer that was recorded for it."""
    before, after = _salt(str(pass_number)), _salt(rows[0]["conversation_id"])
    system = f"[salt: {before}]\n\n{rows[0]['system']}\n\n[salt: {after}]"
    for index, row in enumerate(rows):
        if row["role"] != "assistant":
            history = [it for earlier in rows[: index + 1] for it in _messages(earlier)]
            request = {
                "model": model,
                "messages": [{"role": "system", "content": system}, *history],
                "tools": rows[0]["tools"],
                "max_completion_tokens": 8192,
                "stream": True,
                "stream_options": {"include_usage": True},
            }
            yield request | fields, rows[index + 1]


def echoes(conversations):
    """Returns the replay server's `answers` with which it repeats the recording."""
    return {
        f"{rows[0]['conversation_id']}/{len(request['messages'])}": answer
        for rows in conversations
        for request, answer in expected_requests(rows, "")
    }


def run(model, slots=(1,), name="run", **replay):
    """A replay with no isolated trials. Its suite is to be passed beside it."""
    spec = {
        "suite": {"digest": "sha256:" + "0" * 64},
        "agent": {"kind": "replay", "replay": replay},
        "model": model,
        "policies": [{"kind": "Fixed", "slots": it} for it in slots],
        "isolated": {"enabled": False},
    }
    return {"apiVersion": API_VERSION, "kind": "BenchmarkRun", "metadata": {"name": name}, "spec": spec}
