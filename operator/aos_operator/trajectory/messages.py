"""Extracts the messages of one turn from its stored request and response.

It reads OpenAI's Chat Completions and Responses, Anthropic's Messages and Google's Gemini, streamed or not.
"""

import binascii
import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

import msgspec

from aos_operator.outbound.parsing import EventSplitter, ObjectSplitter, field_at

_DATA_URL = re.compile(r"data:([\w/+.-]+);base64,")
# Matches whole escapes, so that group 1 is only ever half of a surrogate pair that lacks its other half.
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
# Google's Python client writes base64 in its URL-safe form.
_FROM_URL_SAFE = str.maketrans("-_", "+/")

# Formats that cannot hold a script, as SVG can.
_IMAGE_SIGNATURES = {"png": rb"\x89PNG", "jpg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"RIFF....WEBP"}

T = TypeVar("T")


class ImageFile(NamedTuple):
    content: bytes
    extension: str

    @property
    def name(self) -> str:
        """Equal images have one name."""
        return f"{hashlib.sha256(self.content).hexdigest()[:16]}.{self.extension}"

    @property
    def media_type(self) -> str:
        return f"image/{self.extension.replace('jpg', 'jpeg')}"


class Image(NamedTuple):
    media_type: str
    base64: str

    def as_file(self) -> ImageFile | None:
        """Return None unless it is a PNG, JPEG, GIF or WebP in valid base64."""
        digits = "".join(self.base64.split()).rstrip("=")
        try:
            content = binascii.a2b_base64(digits + "=" * (-len(digits) % 4), strict_mode=True)
        except ValueError:
            return None
        return ImageFile(content, extension) if (extension := image_extension(content)) else None


def image_extension(content: bytes) -> str | None:
    return next((name for name, it in _IMAGE_SIGNATURES.items() if re.match(it, content, re.DOTALL)), None)


class Message(NamedTuple):
    role: str  # system, user, assistant or tool
    text: str
    call_id: str = ""  # for a tool result, the call that it answers
    images: tuple[Image, ...] = ()  # those that the request holds, and not those that it links to
    tool: str = ""  # for a tool result from Gemini, whose calls need have no id, the tool's name


class _Request(msgspec.Struct):
    """The conversation stays undecoded, since nearly all of it repeats the previous request."""

    system: Any = None
    instructions: Any = None
    messages: list[msgspec.Raw] | None = None
    input: list[msgspec.Raw] | str | None = None
    contents: list[msgspec.Raw] | None = None
    system_instruction: Any = None
    camel_system_instruction: Any = msgspec.field(default=None, name="systemInstruction")


@dataclass
class ToolCall:
    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass
class Reply:
    text: str = ""
    reasoning: str = ""
    calls: dict[object, ToolCall] = field(default_factory=dict)  # by index or id within the reply


def parse_request(request: bytes) -> list[Message]:
    """Return the system prompt, and the messages that follow the model's last one."""
    body = decode_leniently(request, _Request) or _Request()
    system = _text(
        body.system
        or body.instructions
        or field_at(body.system_instruction or body.camel_system_instruction, "parts")
    )
    messages, items = (
        [Message("system", system)] * bool(system),
        body.messages or body.input or body.contents or [],
    )
    if isinstance(items, str):
        return [*messages, Message("user", items)]
    leading = list(takewhile(lambda it: all(one.role == "system" for one in it), map(_messages_of, items)))
    later = map(_messages_of, reversed(items[len(leading) :]))
    trailing = list(takewhile(lambda it: all(one.role != "assistant" for one in it), later))
    return [*messages, *(message for item in (*leading, *reversed(trailing)) for message in item)]


def last_chat_answer(request: bytes) -> Reply:
    """Return the model's last message in the history of a request to Chat Completions."""
    history = (decode_leniently(request, _Request) or _Request()).messages or []
    messages, reply = (_parse_object(bytes(it)) for it in reversed(history)), Reply()
    _add_chat_message(next((it for it in messages if it.get("role") == "assistant"), {}), reply)
    return reply


def _messages_of(item: msgspec.Raw) -> list[Message]:
    return list(_item_messages(fields)) if (fields := _parse_object(bytes(item))) else []


def parse_response(response: bytes) -> Reply:
    reply = Reply()
    splitter = ObjectSplitter() if response.lstrip().startswith((b"{", b"[")) else EventSplitter()
    for event in map(_parse_object, splitter.feed(response + b"\n\n")):
        kind = event.get("type")
        for candidate in objects_in(event.get("candidates"))[:1]:
            _add_parts(objects_in(field_at(candidate, "content", "parts")), reply)
        add_chat_event(reply, event)
        for block in objects_in(event.get("content")):
            _add_content_block(len(reply.calls), block, reply)
        if kind in ("content_block_start", "content_block_delta"):
            _add_content_block(
                str(event.get("index")),
                _object_field(event, "content_block") or _object_field(event, "delta"),
                reply,
            )
        # Read streamed items as they complete, since not every server repeats them in its last event.
        for item in (
            [_object_field(event, "item")]
            if kind == "response.output_item.done"
            else objects_in(event.get("output"))
        ):
            _add_output_item(item, reply)
    return reply


def _item_messages(item: dict[str, Any]) -> Iterator[Message]:
    role, content = item.get("role"), item.get("content")
    if "parts" in item and role != "model":
        yield from _part_messages(objects_in(item["parts"]))
    elif str(item.get("type")).endswith("_output"):
        # The output of a computer_call is one screenshot, and not a list.
        output = item.get("output")
        yield _message("tool", [output] if isinstance(output, dict) else output, item.get("call_id"))
    elif role == "tool":
        yield _message("tool", content, item.get("tool_call_id"))
    elif role in ("system", "developer", "user"):
        for block in objects_in(content):
            if block.get("type") == "tool_result":
                yield _message("tool", block.get("content"), block.get("tool_use_id"))
        if (message := _message("user" if role == "user" else "system", content)).text:
            yield message
    else:
        yield Message("assistant", "")


def _part_messages(parts: list[dict[str, Any]]) -> Iterator[Message]:
    for result in objects_in([it.get("functionResponse") or it.get("function_response") for it in parts]):
        response = _object_field(result, "response")
        text = as_json_text(next(iter(response.values())) if len(response) == 1 else response)
        message = _message("tool", [{"text": text}, *objects_in(result.get("parts"))], result.get("id"))
        yield message._replace(tool=_text(result.get("name")))
    if (message := _message("user", parts)).text:
        yield message


def _add_parts(parts: list[dict[str, Any]], reply: Reply) -> None:
    for part in parts:
        if part.get("thought"):
            reply.reasoning += _text([part])
        else:
            reply.text += _text([part])
        if call := _object_field(part, "functionCall"):
            reply.calls[len(reply.calls)] = ToolCall(
                _text(call.get("id")), _text(call.get("name")), as_json_text(call.get("args"))
            )


def _message(role: str, content: Any, call_id: Any = "") -> Message:
    return Message(
        role, _text(content), _text(call_id), tuple(filter(None, map(image_in, objects_in(content))))
    )


def image_in(block: dict[str, Any]) -> Image | None:
    if inline := _inline_image(block):
        return inline._replace(base64=inline.base64.translate(_FROM_URL_SAFE))
    source, url = _object_field(block, "source"), _object_field(block, "image_url").get("url")
    if block.get("type") == "image" and source.get("type") == "base64":
        return Image(_text(source.get("media_type")), _text(source.get("data")))
    found = _DATA_URL.match(_text(url or block.get("image_url")))
    return Image(found[1], found.string[found.end() :]) if found else None


def _inline_image(part: dict[str, Any]) -> Image | None:
    """Gemini takes each key in camelCase or in snake_case."""
    inline = _object_field(part, "inlineData") or _object_field(part, "inline_data")
    media_type = _text(inline.get("mimeType") or inline.get("mime_type"))
    return Image(media_type, _text(inline.get("data"))) if media_type.startswith("image/") else None


def _is_image(block: dict[str, Any]) -> bool:
    kind = str(block.get("type"))
    return "image" in kind or kind == "computer_screenshot" or _inline_image(block) is not None


def add_chat_event(reply: Reply, event: object) -> None:
    """Add what a Chat Completions response, or one streamed event of it, says."""
    for choice in objects_in(field_at(event, "choices"))[:1]:
        _add_chat_message(_object_field(choice, "delta") or _object_field(choice, "message"), reply)


def _add_chat_message(message: dict[str, Any], reply: Reply) -> None:
    reply.text += _text(message.get("content") or message.get("refusal"))
    reply.reasoning += _text(message.get("reasoning_content") or message.get("reasoning"))
    for index, part in enumerate(objects_in(message.get("tool_calls"))):
        call, function = (
            reply.calls.setdefault(str(part.get("index", index)), ToolCall()),
            _object_field(part, "function"),
        )
        call.id, call.name = call.id or _text(part.get("id")), call.name or _text(function.get("name"))
        call.arguments += as_json_text(function.get("arguments"))


def _add_content_block(index: object, block: dict[str, Any], reply: Reply) -> None:
    reply.text += _text(block.get("text"))
    reply.reasoning += _text(block.get("thinking"))
    if block.get("type") == "tool_use":
        reply.calls[index] = ToolCall(
            _text(block.get("id")), _text(block.get("name")), as_json_text(block.get("input"))
        )
    elif index in reply.calls:
        reply.calls[index].arguments += _text(block.get("partial_json"))


def _add_output_item(item: dict[str, Any], reply: Reply) -> None:
    if item.get("type") == "message":
        reply.text += _text(item.get("content"))
    elif item.get("type") == "reasoning":
        reply.reasoning += _text(item.get("content") or item.get("summary"))
    elif call_id := _text(item.get("call_id")):
        given = item.get("arguments") or item.get("input") or item.get("action")
        reply.calls[call_id] = ToolCall(
            call_id, _text(item.get("name") or item.get("type")), as_json_text(given)
        )


def as_json_text(given: Any) -> str:
    return given if isinstance(given, str) else msgspec.json.encode(given).decode() if given else ""


def _text(content: Any) -> str:
    """Return the text of a string or of a list of content blocks. An image becomes "[image]"."""
    if isinstance(content, str):
        return content
    parts: Iterable[Any] = ("[image]" if _is_image(it) else it.get("text") for it in objects_in(content))
    return "\n".join(part for part in parts if isinstance(part, str))


def _parse_object(data: bytes) -> dict[str, Any]:
    return decode_leniently(data, dict[str, Any]) or {}


def decode_leniently(data: bytes, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # An agent in JavaScript that shortens a tool's output can cut a surrogate pair in two.
        mended = _ESCAPE.sub(lambda it: rb"\ufffd" if it[1] else it[0], data)
        return decode_leniently(mended, kind) if mended != data else None


def objects_in(value: Any) -> list[dict[str, Any]]:
    return [it for it in value if isinstance(it, dict)] if isinstance(value, list) else []


def _object_field(value: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := value.get(key), dict) else {}
