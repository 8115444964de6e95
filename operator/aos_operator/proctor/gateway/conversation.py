"""Tells from a request which of an agent's conversations it continues."""

import zlib
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

# The first user's message is looked for among this many of a request's messages.
_MAX_OPENING_MESSAGES = 16
_NULL = Raw(b"null")


class _Request(Struct):
    tools: Raw = _NULL
    # The APIs' names for the history.
    messages: list[Raw] | None = None
    input: list[Raw] | str | None = None
    contents: list[Raw] | None = None


class _Message(Struct):
    role: str | None = None


class Conversation(NamedTuple):
    """The fields of a `Turn` with these names."""

    conversation: int = 0
    has_tools: bool = False


def conversation_of(body: bytes) -> Conversation:
    try:
        request = msgspec.json.decode(body, type=_Request)
        history = request.messages or request.input or request.contents or []
        opening = [] if isinstance(history, str) else history[:_MAX_OPENING_MESSAGES]
        first = next((it for it in opening if msgspec.json.decode(it, type=_Message).role == "user"), b"")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return Conversation()
    return Conversation(zlib.crc32(first), b"{" in bytes(request.tools))
