"""The three APIs as the stand-in model speaks them: read a request, make a reply, and stream that reply."""

import json
import time
import uuid
from typing import NamedTuple

from agent_moves import Call, Conversation, Step, Tool


class Usage(NamedTuple):
    input: int
    output: int


def count_tokens(document):
    return len(json.dumps(document)) // 4 + 1


class Messages:
    def read(self, request):
        prompt, calls, steps = [], {}, []
        for message in request["messages"]:
            for block in _blocks(message["content"]):
                if block["type"] == "tool_use":
                    calls[block["id"]] = Call(Tool(block["name"]), block["input"])
                elif block["type"] == "tool_result":
                    steps.append(Step(calls[block["tool_use_id"]], _text(block.get("content"))))
                elif message["role"] == "user":
                    prompt.append(_text([block]))
        return Conversation("\n".join(prompt), [Tool(it["name"]) for it in request.get("tools", [])], steps)

    def reply(self, request, move, usage):
        if isinstance(move, Call):
            block = {"type": "tool_use", "id": _id("toolu"), "name": move.tool.name, "input": move.arguments}
        else:
            block = {"type": "text", "text": move}
        return {
            "id": _id("msg"),
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": [block],
            "stop_reason": "tool_use" if isinstance(move, Call) else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": usage.input, "output_tokens": usage.output},
        }

    def stream(self, request, reply):
        (block,), usage = reply["content"], reply["usage"]
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        yield _event("message_start", message=reply | opening)
        yield _event("content_block_start", index=0, content_block=block | empty)
        yield _event("content_block_delta", index=0, delta=delta)
        yield _event("content_block_stop", index=0)
        ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
        yield _event("message_delta", delta=ending, usage={"output_tokens": usage["output_tokens"]})
        yield _event("message_stop")


class Responses:
    def read(self, request):
        items = request["input"]
        prompt, calls, steps = [], {}, []
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            if item.get("type") == "function_call":
                tool = Tool(item["name"], item.get("namespace"))
                calls[item["call_id"]] = Call(tool, json.loads(item["arguments"]))
            elif item.get("type") == "function_call_output":
                steps.append(Step(calls[item["call_id"]], _text(item["output"])))
            elif item.get("role") == "user":
                prompt.append(_text(item["content"]))
        tools = []
        for tool in request.get("tools", []):
            if tool["type"] == "namespace":
                tools += [Tool(member["name"], tool["name"]) for member in tool["tools"]]
            elif tool["type"] == "function":
                tools.append(Tool(tool["name"]))
        return Conversation("\n".join(prompt), tools, steps)

    def reply(self, request, move, usage):
        if isinstance(move, Call):
            item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call"), "name": move.tool.name}
            item["arguments"] = json.dumps(move.arguments)
            if move.tool.namespace:
                item["namespace"] = move.tool.namespace
        else:
            content = [{"type": "output_text", "text": move, "annotations": []}]
            item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
        return {
            "id": _id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": request["model"],
            "status": "completed",
            "output": [item | {"status": "completed"}],
            "usage": {"input_tokens": usage.input, "output_tokens": usage.output, "total_tokens": sum(usage)},
        }

    def stream(self, request, reply):
        (item,) = reply["output"]
        if item["type"] == "message":
            empty, kind, delta = {"content": []}, "output_text", _text(item["content"])
        else:
            empty, kind, delta = {"arguments": ""}, "function_call_arguments", item["arguments"]
        begun = {"status": "in_progress"}
        yield _event("response.created", response=reply | begun | {"output": [], "usage": None})
        yield _event("response.output_item.added", output_index=0, item=item | begun | empty)
        yield _event(f"response.{kind}.delta", output_index=0, item_id=item["id"], delta=delta)
        yield _event("response.output_item.done", output_index=0, item=item)
        yield _event("response.completed", response=reply)


class ChatCompletions:
    def read(self, request):
        prompt, calls, steps = [], {}, []
        for message in request["messages"]:
            for call in message.get("tool_calls") or []:
                function = call["function"]
                calls[call["id"]] = Call(Tool(function["name"]), json.loads(function["arguments"]))
            if message["role"] == "tool":
                steps.append(Step(calls[message["tool_call_id"]], _text(message["content"])))
            elif message["role"] == "user":
                prompt.append(_text(message["content"]))
        tools = [Tool(tool["function"]["name"]) for tool in request.get("tools", [])]
        return Conversation("\n".join(prompt), tools, steps)

    def reply(self, request, move, usage):
        if isinstance(move, Call):
            function = {"name": move.tool.name, "arguments": json.dumps(move.arguments)}
            call = {"id": _id("call"), "type": "function", "function": function}
            message, reason = {"content": None, "tool_calls": [call]}, "tool_calls"
        else:
            message, reason = {"content": move}, "stop"
        return {
            "id": _id("chatcmpl"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
            "choices": [{"index": 0, "message": {"role": "assistant"} | message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": usage.input,
                "completion_tokens": usage.output,
                "total_tokens": sum(usage),
            },
        }

    def stream(self, request, reply):
        def chunk(choices, usage=None):
            document = reply | {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
            return f"data: {json.dumps(document)}\n\n"

        (choice,) = reply["choices"]
        delta = dict(choice["message"])
        if "tool_calls" in delta:
            delta["tool_calls"] = [call | {"index": 0} for call in delta["tool_calls"]]
        yield chunk([{"index": 0, "delta": delta, "finish_reason": None}])
        yield chunk([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
        if (request.get("stream_options") or {}).get("include_usage"):
            yield chunk([], reply["usage"])
        yield "data: [DONE]\n\n"


APIS = {"/v1/messages": Messages(), "/v1/responses": Responses(), "/v1/chat/completions": ChatCompletions()}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content):
    return "".join(block.get("text", "") for block in _blocks(content))


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"
