"""OpenAI's Chat Completions."""

from typing import Any

from aos_operator.outbound.parsing import list_at, text_at, value_at
from aos_operator.scripted.apis.common import Answer, Stream, object_of, openai_error, text_of
from aos_operator.scripted.conversation import Call, Conversation, Json, Tool

error = openai_error


def read(request: Any) -> Conversation:
    conversation = Conversation(is_streamed=value_at(request, "stream") is True)
    for message in list_at(request, "messages"):
        role, text = text_at(message, "role"), text_of(value_at(message, "content"))
        if role == "tool":
            conversation.add_result(text_at(message, "tool_call_id"), text)
        else:
            conversation.add_text(text, is_reply=role == "assistant")
        for it in list_at(message, "tool_calls"):
            call = Call(text_at(it, "function", "name"), object_of(value_at(it, "function", "arguments")))
            conversation.add_call(text_at(it, "id"), call)
    functions = (value_at(it, "function") for it in list_at(request, "tools"))
    conversation.tools = [
        Tool(text_at(it, "name"), object_of(value_at(it, "parameters"))) for it in functions
    ]
    mode = text_at(request, "tool_choice") or text_at(request, "tool_choice", "type")
    conversation.choose_tools(mode, [text_at(request, "tool_choice", "function", "name")])
    if text_at(request, "response_format", "type").startswith("json"):
        conversation.answer_schema = object_of(value_at(request, "response_format", "json_schema", "schema"))
    return conversation


def _envelope(answer: Answer, kind: str, choices: list[Json]) -> Json:
    head = {"id": f"chatcmpl-{answer.id}", "object": kind, "created": 0, "model": answer.model}
    return head | {"choices": choices}


def _call(answer: Answer, call: Call, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": f"call_{answer.id}", "type": "function", "function": function}


def _finish_reason(answer: Answer) -> str:
    return "tool_calls" if answer.reply.call else "stop"


def _usage(answer: Answer) -> Json:
    return {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.input_tokens + answer.output_tokens,
        "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
    }


def whole(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.reply.text or None}
    if call := answer.reply.call:
        message["tool_calls"] = [_call(answer, call, answer.arguments)]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(answer)}
    return _envelope(answer, "chat.completion", [choice]) | {"usage": _usage(answer)}


def stream(answer: Answer, request: Any) -> Stream:
    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _envelope(answer, "chat.completion.chunk", [choice])

    tokens = [chunk({"content": it}) for it in answer.cut(answer.reply.text)]
    if call := answer.reply.call:
        calls = [_call(answer, call, "")]
        calls += [{"function": {"arguments": it}} for it in answer.cut(answer.arguments)]
        tokens += [chunk({"tool_calls": [{"index": 0} | it]}) for it in calls]
    closing = [chunk({}, _finish_reason(answer))]
    # As at OpenAI, an agent that does not ask gets no counts, so a dry run shows that they would be missing.
    if value_at(request, "stream_options", "include_usage"):
        closing.append(chunk({}) | {"choices": [], "usage": _usage(answer)})
    return Stream([chunk({"role": "assistant", "content": ""})], tokens, [*closing, "[DONE]"])
