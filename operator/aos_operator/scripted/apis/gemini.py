"""Google's Gemini API."""

import json
from typing import Any

from aos_operator.outbound.parsing import field_at, list_at, text_at, value_at
from aos_operator.scripted.apis.common import Answer, Stream, object_of, text_of
from aos_operator.scripted.conversation import Call, Conversation, Json, Tool

_STATUS_NAMES = {401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


def read(request: Any) -> Conversation:
    conversation = Conversation()
    conversation.add_text(text_of(field_at(request, "systemInstruction", "parts")), is_reply=False)
    for content in list_at(request, "contents"):
        for part in list_at(content, "parts"):
            # A result follows its call, and need not have an id.
            if call := field_at(part, "functionCall"):
                name = text_at(call, "name")
                conversation.add_call(name, Call(name, object_of(value_at(call, "args"))))
            elif result := field_at(part, "functionResponse"):
                text = json.dumps(value_at(result, "response"), ensure_ascii=False)
                conversation.add_result(text_at(result, "name"), text)
            elif text := text_at(part, "text"):
                conversation.add_text(text, is_reply=text_at(content, "role") == "model")
    for tool in list_at(request, "tools"):
        for it in list_at(field_at(tool, "functionDeclarations")):
            schema = field_at(it, "parametersJsonSchema") or value_at(it, "parameters")
            conversation.tools.append(Tool(text_at(it, "name"), object_of(schema)))
    choice = field_at(request, "toolConfig", "functionCallingConfig")
    conversation.choose_tools(text_at(choice, "mode"), list_at(field_at(choice, "allowedFunctionNames")))
    config = field_at(request, "generationConfig")
    if field_at(config, "responseMimeType") == "application/json":
        schema = field_at(config, "responseJsonSchema") or field_at(config, "responseSchema")
        conversation.answer_schema = object_of(schema)
    return conversation


def _parts(answer: Answer, texts: list[str]) -> list[Json]:
    call, parts = answer.reply.call, [{"text": it} for it in texts if it]
    return [*parts, *([{"functionCall": {"name": call.name, "args": call.arguments}}] if call else [])]


def _response(answer: Answer, parts: list[Json], *, is_last: bool) -> Json:
    candidate: Json = {"content": {"role": "model", "parts": parts}, "index": 0}
    usage = {"promptTokenCount": answer.input_tokens, "totalTokenCount": answer.input_tokens}
    if is_last:
        candidate["finishReason"] = "STOP"
        usage |= {
            "cachedContentTokenCount": answer.cached_tokens,
            "candidatesTokenCount": answer.output_tokens,
            "totalTokenCount": answer.input_tokens + answer.output_tokens,
        }
    ids = {"modelVersion": answer.model, "responseId": answer.id}
    return {"candidates": [candidate], "usageMetadata": usage} | ids


def whole(answer: Answer) -> Json:
    return _response(answer, _parts(answer, [answer.reply.text]), is_last=True)


def stream(answer: Answer, request: Any) -> Stream:
    parts = _parts(answer, answer.cut(answer.reply.text))
    tokens = [_response(answer, [it], is_last=False) for it in parts]
    return Stream([], tokens, [_response(answer, [{"text": ""}], is_last=True)])


def error(status: int, message: str) -> Json:
    name = _STATUS_NAMES.get(status, "INVALID_ARGUMENT")
    return {"error": {"code": status, "message": message, "status": name}}
