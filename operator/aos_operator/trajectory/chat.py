"""Translates a whole request, in any of the four APIs, into the terms of OpenAI's Chat Completions.

Whatever has no counterpart there leaves a note, which an export passes on to its user.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from aos_operator.outbound.parsing import field_at, text_at
from aos_operator.stream.text import one_line
from aos_operator.trajectory.chat_fields import function_name, translate_fields
from aos_operator.trajectory.messages import as_json_text, decode_leniently, image_in, objects_in

Json = dict[str, Any]

# Claude Code sends this as a block of the system prompt. It is for the provider, and not for the model.
_BILLING_HEADER = "x-anthropic-billing-header:"
_ROLES = {"developer": "system", "model": "assistant", "function": "tool"}
_HIDDEN_REASONING = "encrypted reasoning is left out"


class ImageUrl(NamedTuple):
    url: str


Part = str | ImageUrl


class Call(NamedTuple):
    id: str  # empty if Gemini gave it none
    name: str
    arguments: str


class ChatMessage(NamedTuple):
    role: str  # system, user, assistant or tool
    parts: tuple[Part, ...] = ()
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    answers: Call | None = None  # for a tool's result: the call's id, or its name, or both
    notes: tuple[str, ...] = ()


class ChatRequest(NamedTuple):
    messages: list[ChatMessage]
    fields: Json  # `tools` and the settings
    notes: tuple[str, ...]  # about the fields
    follows: str  # the response whose history the provider is to put before the messages


class Translator:
    """Translates one agent's requests. They repeat most of their messages, and each is translated once."""

    def __init__(self) -> None:
        self._messages: dict[bytes, tuple[ChatMessage, ...]] = {}
        self._fields: dict[bytes, tuple[Json, tuple[str, ...]]] = {}

    def translate(self, request: bytes) -> ChatRequest | None:
        """Return None unless all of it can be read."""
        try:
            return self._translate(_decoded(request, dict[str, msgspec.Raw]) or {})
        except (_UnreadableError, RecursionError):
            return None

    def _translate(self, body: dict[str, msgspec.Raw]) -> ChatRequest:
        listed = bytes(body.pop("messages", b"") or body.pop("input", b"") or body.pop("contents", b"[]"))
        items = _decoded(listed, list[msgspec.Raw]) if listed.startswith(b"[") else [listed]
        rest = {name: _decoded(bytes(it), object) for name, it in body.items()}
        system = rest.get("system") or rest.get("instructions") or field_at(rest, "systemInstruction")
        content = field_at(system, "parts") or system
        messages = [
            *self._translated(msgspec.json.encode({"role": "system", "content": content} if system else {})),
            *(message for item in items for message in self._translated(bytes(item))),
        ]
        fields = translate_fields(rest)
        fields = self._fields.setdefault(msgspec.json.encode(fields), fields)
        return ChatRequest(messages, *fields, text_at(rest, "previous_response_id"))

    def _translated(self, item: bytes) -> tuple[ChatMessage, ...]:
        if item not in self._messages:
            value = _decoded(item, object)
            value = {"role": "user", "content": value} if isinstance(value, str) else value
            self._messages[item] = tuple(_item(value)) if value and isinstance(value, dict) else ()
        return self._messages[item]


class _UnreadableError(Exception):
    pass


def _decoded(data: bytes, kind: Any) -> Any:
    if (value := decode_leniently(data, kind)) is None and data != b"null":
        raise _UnreadableError
    return value


def _item(item: Json) -> Iterator[ChatMessage]:
    """Translate a message, or an item of the Responses API."""
    kind, call_id = text_at(item, "type"), text_at(item, "call_id")
    if kind in ("", "message"):
        yield from _message(item)
    elif kind == "reasoning":
        text = "\n".join(text_at(it, "text") for it in objects_in(item.get("content") or item.get("summary")))
        notes = (_HIDDEN_REASONING,) if item.get("encrypted_content") else ()
        yield ChatMessage("assistant", reasoning=text, notes=notes)
    elif call_id and kind.endswith("_output"):
        yield _result(Call(call_id, "", ""), item.get("output", as_json_text(item.get("tools"))))
    elif call_id:
        name = function_name(text_at(item, "namespace"), text_at(item, "name") or kind)
        given = item.get("arguments") or item.get("input") or item.get("action")
        yield ChatMessage("assistant", calls=(Call(call_id, name, as_json_text(given)),))
    else:
        yield _with_blocks(ChatMessage("assistant" if kind.endswith("_call") else "user"), [item])


def _message(item: Json) -> Iterator[ChatMessage]:
    role = text_at(item, "role") or "user"
    role, content = _ROLES.get(role, role), item.get("parts", item.get("content")) or item.get("refusal")
    if role == "tool" and "parts" not in item:
        yield _result(Call(text_at(item, "tool_call_id"), text_at(item, "name"), ""), content)
        return
    others = []
    for block in _blocks(content):
        if block.get("type") == "tool_result":
            yield _result(Call(text_at(block, "tool_use_id"), "", ""), block.get("content"))
        elif result := field_at(block, "functionResponse"):
            yield _gemini_result(result)
        else:
            others.append(block)
    message = ChatMessage(
        role if role in ("system", "assistant") else "user",
        calls=tuple(map(_chat_call, objects_in(item.get("tool_calls")))),
        reasoning=text_at(item, "reasoning_content") or text_at(item, "reasoning"),
    )
    if (message := _with_blocks(message, others)).parts or role == "assistant":
        yield message


def _chat_call(call: Json) -> Call:
    function = call.get("function") or call.get("custom")
    given = field_at(function, "arguments") or field_at(function, "input")
    return Call(text_at(call, "id"), text_at(function, "name"), as_json_text(given))


def _gemini_result(result: object) -> ChatMessage:
    response = field_at(result, "response")
    if isinstance(response, dict) and len(response) == 1:
        (response,) = response.values()
    blocks = [{"text": as_json_text(response)}, *objects_in(field_at(result, "parts"))]
    return _result(Call(text_at(result, "id"), text_at(result, "name"), ""), blocks)


def _result(call: Call, content: object) -> ChatMessage:
    return _with_blocks(ChatMessage("tool", answers=call), _blocks(content))


def _blocks(content: object) -> list[Json]:
    listed = content if isinstance(content, list) else [content]
    return objects_in([{"text": it} if isinstance(it, str) else it for it in listed])


def _with_blocks(message: ChatMessage, blocks: Iterable[Json]) -> ChatMessage:
    parts: list[Part] = []
    calls, reasoning, notes = list(message.calls), message.reasoning, []
    for block in blocks:
        kind = text_at(block, "type")
        if kind == "thinking" or block.get("thought"):
            reasoning += text_at(block, "thinking") or text_at(block, "text")
        elif kind == "redacted_thinking":
            notes.append(_HIDDEN_REASONING)
        elif call := _call_in(block):
            calls.append(call)
        elif (part := _part_in(block)) is not None:
            parts.append(part)
        elif kind := one_line(kind or next((it for it in block if "signature" not in it.lower()), ""), 60):
            parts.append(f"[{kind}]")
            notes.append(f"content of the kind {kind} is replaced by that name")
    kept = tuple(it for it in parts if it and not (isinstance(it, str) and it.startswith(_BILLING_HEADER)))
    return message._replace(parts=kept, calls=tuple(calls), reasoning=reasoning, notes=tuple(notes))


def _call_in(block: Json) -> Call | None:
    if block.get("type") == "tool_use":
        return Call(text_at(block, "id"), text_at(block, "name"), as_json_text(block.get("input")))
    if call := field_at(block, "functionCall"):
        return Call(text_at(call, "id"), text_at(call, "name"), as_json_text(field_at(call, "args")))
    return None


def _part_in(block: Json) -> Part | None:
    if image := image_in(block):
        return ImageUrl(f"data:{image.media_type};base64,{image.base64}")
    if "image" in text_at(block, "type"):
        links = (("image_url", "url"), ("image_url",), ("source", "url"))
        return next((ImageUrl(url) for it in links if (url := text_at(block, *it))), None)
    texts = (block.get(it) for it in ("text", "refusal", "content"))
    return next((it for it in texts if isinstance(it, str)), None)
