"""OpenAI's Responses."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from aos_operator.outbound.parsing import list_at, text_at, value_at
from aos_operator.scripted.apis.common import (
    Answer,
    Stream,
    UnsupportedRequestError,
    object_of,
    openai_error,
    text_of,
)
from aos_operator.scripted.conversation import Call, Conversation, Json, Tool

error = openai_error


def read(request: Any) -> Conversation:
    if value_at(request, "previous_response_id") or value_at(request, "conversation"):
        raise UnsupportedRequestError("it stores no responses; send the whole conversation in input")
    conversation = Conversation(is_streamed=value_at(request, "stream") is True)
    for text in filter(None, (text_at(request, "instructions"), text_at(request, "input"))):
        conversation.add_text(text, is_reply=False)
    tools = list(_tools(request))
    for item in list_at(request, "input"):
        kind, call_id = text_at(item, "type"), text_at(item, "call_id")
        if kind == "function_call":
            arguments = object_of(value_at(item, "arguments"))
            conversation.add_call(call_id, Call(text_at(item, "name"), arguments, text_at(item, "namespace")))
        elif kind == "function_call_output":
            conversation.add_result(call_id, text_of(value_at(item, "output")))
        elif role := text_at(item, "role"):
            conversation.add_text(text_of(value_at(item, "content")), is_reply=role == "assistant")
        tools += _tools(item)
    conversation.tools = tools
    mode = text_at(request, "tool_choice") or text_at(request, "tool_choice", "type")
    conversation.choose_tools(mode, [text_at(request, "tool_choice", "name")])
    if text_at(request, "text", "format", "type").startswith("json"):
        conversation.answer_schema = object_of(value_at(request, "text", "format", "schema"))
    return conversation


def _tools(holder: Any) -> Iterator[Tool]:
    for tool in list_at(holder, "tools"):
        namespace = text_at(tool, "name") if text_at(tool, "type") == "namespace" else ""
        for it in list_at(tool, "tools") if namespace else [tool]:
            if text_at(it, "type") == "function":
                yield Tool(text_at(it, "name"), object_of(value_at(it, "parameters")), namespace)


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _items(answer: Answer) -> Iterator[Json]:
    text, call = answer.reply
    if text:
        message = {"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "status": "completed"}
        yield message | {"content": [_text_part(text)]}
    if call:
        ids = {"id": f"fc_{answer.id}", "call_id": f"call_{answer.id}"}
        item = {
            "type": "function_call",
            "name": call.name,
            "arguments": answer.arguments,
            "status": "completed",
        }
        yield item | ids | ({"namespace": call.namespace} if call.namespace else {})


def whole(answer: Answer) -> Json:
    return {
        "id": f"resp_{answer.id}",
        "object": "response",
        "created_at": 0,
        "model": answer.model,
        "status": "completed",
        "output": list(_items(answer)),
        "parallel_tool_calls": False,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": answer.input_tokens,
            "input_tokens_details": {"cached_tokens": answer.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": answer.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.input_tokens + answer.output_tokens,
        },
    }


def _item_events(answer: Answer, index: int, item: Json) -> Iterator[tuple[str, Json]]:
    place = {"output_index": index, "item_id": item["id"]}
    empty: Json = {"content": []} if item["type"] == "message" else {"arguments": ""}
    yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
    if item["type"] == "message":
        text, place = answer.reply.text, place | {"content_index": 0}
        yield "content_part.added", place | {"part": _text_part("")}
        yield from (("output_text.delta", place | {"delta": it, "logprobs": []}) for it in answer.cut(text))
        yield "output_text.done", place | {"text": text, "logprobs": []}
        yield "content_part.done", place | {"part": _text_part(text)}
    else:
        pieces = answer.cut(answer.arguments)
        yield from (("function_call_arguments.delta", place | {"delta": it}) for it in pieces)
        yield "function_call_arguments.done", place | {"name": item["name"], "arguments": answer.arguments}
    yield "output_item.done", {"output_index": index, "item": item}


def stream(answer: Answer, request: Any) -> Stream:
    response, numbers = whole(answer), count()

    def event(kind: str, fields: Json) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(numbers)} | fields

    begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
    return Stream(
        [event(kind, {"response": begun}) for kind in ("created", "in_progress")],
        [
            event(*it)
            for index, item in enumerate(response["output"])
            for it in _item_events(answer, index, item)
        ],
        [event("completed", {"response": response})],
    )
