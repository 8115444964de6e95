"""Anthropic's Messages."""

from collections.abc import Iterator
from typing import Any

from aos_operator.outbound.parsing import list_at, text_at, value_at
from aos_operator.scripted.apis.common import Answer, Stream, object_of, text_of
from aos_operator.scripted.conversation import Call, Conversation, Json, Tool

_ERROR_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    503: "overloaded_error",
}
# Anthropic defines this tool, so a request gives no schema for it.
_BASH_SCHEMA = {"properties": {"command": {"type": "string"}}}


def read(request: Any) -> Conversation:
    conversation = Conversation(is_streamed=value_at(request, "stream") is True)
    conversation.add_text(text_of(value_at(request, "system")), is_reply=False)
    for message in list_at(request, "messages"):
        is_reply = text_at(message, "role") == "assistant"
        for block in list_at(message, "content") or [{"text": text_at(message, "content")}]:
            if text_at(block, "type") == "tool_use":
                call = Call(text_at(block, "name"), object_of(value_at(block, "input")))
                conversation.add_call(text_at(block, "id"), call)
            elif text_at(block, "type") == "tool_result":
                conversation.add_result(text_at(block, "tool_use_id"), text_of(value_at(block, "content")))
            elif text := text_at(block, "text"):
                conversation.add_text(text, is_reply=is_reply)
    for tool in list_at(request, "tools"):
        is_bash = text_at(tool, "type").startswith("bash_")
        schema = _BASH_SCHEMA if is_bash else object_of(value_at(tool, "input_schema"))
        conversation.tools.append(Tool(text_at(tool, "name"), schema))
    conversation.choose_tools(
        text_at(request, "tool_choice", "type"), [text_at(request, "tool_choice", "name")]
    )
    if output := value_at(request, "output_config", "format") or value_at(request, "output_format"):
        conversation.answer_schema = object_of(value_at(output, "schema"))
    return conversation


def _blocks(answer: Answer) -> Iterator[Json]:
    text, call = answer.reply
    if text:
        yield {"type": "text", "text": text}
    if call:
        yield {"type": "tool_use", "id": f"toolu_{answer.id}", "name": call.name, "input": call.arguments}


def whole(answer: Answer) -> Json:
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": list(_blocks(answer)),
        "stop_reason": "tool_use" if answer.reply.call else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.input_tokens - answer.cached_tokens,
            "cache_read_input_tokens": answer.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": answer.output_tokens,
        },
    }


def _block_events(answer: Answer, index: int, block: Json) -> Iterator[Json]:
    empty: Json
    if block["type"] == "text":
        empty, deltas = {"text": ""}, [{"type": "text_delta", "text": it} for it in answer.cut(block["text"])]
    else:
        pieces = answer.cut(answer.arguments)
        empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": it} for it in pieces]
    yield {"type": "content_block_start", "index": index, "content_block": block | empty}
    yield from ({"type": "content_block_delta", "index": index, "delta": it} for it in deltas)
    yield {"type": "content_block_stop", "index": index}


def stream(answer: Answer, request: Any) -> Stream:
    message = whole(answer)
    begun: Json = message | {
        "content": [],
        "stop_reason": None,
        "usage": message["usage"] | {"output_tokens": 1},
    }
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    return Stream(
        [{"type": "message_start", "message": begun}],
        [it for index, block in enumerate(message["content"]) for it in _block_events(answer, index, block)],
        [
            {"type": "message_delta", "delta": ending, "usage": {"output_tokens": answer.output_tokens}},
            {"type": "message_stop"},
        ],
    )


def error(status: int, message: str) -> Json:
    kind = _ERROR_TYPES.get(status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}
