"""Reads fields of an endpoint's JSON, which can have any shape. A missing or mistyped field is empty."""

import re
from typing import Any

import msgspec

MAX_EVENT_BYTES = 16 * 2**20

_LINE_END = re.compile(b"\r\n|\r|\n")


class EventSplitter:
    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """An event over the limit is passed over."""
        # The two halves of a CRLF can arrive apart.
        skip = self._after_return and chunk.startswith(b"\n")
        self._after_return = chunk.endswith(b"\r") if chunk else self._after_return
        *ends, rest = _LINE_END.split(chunk[1:] if skip else chunk)
        events = []
        for end in ends:
            self._extend(end)
            line, self._line = bytes(self._line), bytearray()
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line:
                if self._data and self._size <= MAX_EVENT_BYTES:
                    events.append(b"\n".join(self._data))
                self._data, self._size = [], 0
        self._extend(rest)
        return events

    def _extend(self, piece: bytes) -> None:
        self._size += len(piece)
        if self._size <= MAX_EVENT_BYTES:
            self._line += piece
        elif piece:
            self._line = bytearray(b":")  # a comment, so that it is not taken for the event's end


_MAX_COUNT = 2**40


def parse_json(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def value_at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *path: str) -> str:
    found = value_at(value, *path)
    return found if isinstance(found, str) else ""


def list_at(value: Any, *path: str) -> list[Any]:
    found = value_at(value, *path)
    return found if isinstance(found, list) else []


def count_at(value: Any, *path: str) -> int | None:
    found = value_at(value, *path)
    return found if type(found) is int and 0 <= found < _MAX_COUNT else None
