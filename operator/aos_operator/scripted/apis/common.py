"""What the APIs' modules share."""

import json
from typing import Any, NamedTuple, Protocol

from aos_operator.outbound.parsing import parse_json, text_at
from aos_operator.scripted.conversation import Conversation, Json, Reply


class UnsupportedRequestError(Exception):
    pass


class Answer(NamedTuple):
    id: str
    model: str
    reply: Reply
    input_tokens: int  # includes the cached ones
    cached_tokens: int
    output_tokens: int
    pieces: int = 1  # the most events into which a stream cuts the text, and likewise the arguments

    @property
    def arguments(self) -> str:
        return json.dumps(self.reply.call.arguments) if self.reply.call else ""

    def cut(self, text: str) -> list[str]:
        count = min(self.pieces, len(text))
        return [text[len(text) * it // count : len(text) * (it + 1) // count] for it in range(count)]


class Stream(NamedTuple):
    """A reply's events: those before its first token, those from there to its last, and the rest."""

    opening: list[Any]
    tokens: list[Any]
    closing: list[Any]


class Api(Protocol):
    def read(self, request: Any) -> Conversation: ...
    def whole(self, answer: Answer) -> Json: ...
    def stream(self, answer: Answer, request: Any) -> Stream: ...
    def error(self, status: int, message: str) -> Json: ...


def text_of(content: Any) -> str:
    """Return the text of a string, or of a list of blocks."""
    if isinstance(content, list):
        return "\n".join(filter(None, (text_at(it, "text") for it in content)))
    return content if isinstance(content, str) else ""


def object_of(value: Any) -> Json:
    """Return an object that may be given as JSON text, or an empty one."""
    value = parse_json(value.encode()) if isinstance(value, str) else value
    return value if isinstance(value, dict) else {}


def openai_error(status: int, message: str) -> Json:
    kind, code = {
        401: ("invalid_request_error", "invalid_api_key"),
        429: ("requests", "rate_limit_exceeded"),
        503: ("server_error", "server_is_overloaded"),
    }.get(status, ("invalid_request_error", None))
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def server_sent_event(data: Any) -> bytes:
    name = f"event: {kind}\n" if (kind := text_at(data, "type")) else ""
    return (
        f"{name}data: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}\n\n".encode()
    )
