"""Parses a model endpoint's responses: streams of events, and JSON that can have any shape.

The `*_at` functions follow a path of keys, and return an empty value for a missing or mistyped field.
"""

import re
from typing import Any

import msgspec

MAX_EVENT_BYTES = 16 * 2**20

# A backslash matches alone only at the end of a chunk.
_JSON_MARK = re.compile(rb'[{}"]|\\.?', re.DOTALL)
_LINE_END = re.compile(b"\r\n|\r|\n")


class EventSplitter:
    """Splits a stream of server-sent events, which arrives in arbitrary chunks, into each event's data."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._ended_with_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Returns the data of the events that this chunk completes. One over MAX_EVENT_BYTES is skipped."""
        # The two halves of a CRLF can arrive apart.
        skip = self._ended_with_cr and chunk.startswith(b"\n")
        self._ended_with_cr = chunk.endswith(b"\r") if chunk else self._ended_with_cr
        *ends, rest = _LINE_END.split(chunk[1:] if skip else chunk)
        events = []
        for end in ends:
            self._extend(end)
            line, self._line = bytes(self._line), bytearray()
            # Until late 2025, llama.cpp sent an error in a field of its own.
            if line.startswith((b"data:", b"error:")):
                self._data.append(line.partition(b":")[2].removeprefix(b" "))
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
            self._line = bytearray(b":")  # an SSE comment, so that the dropped line does not end the event


class ObjectSplitter:
    """Finds the outermost JSON objects in a stream, whatever lies between them.

    Gemini sends them as server-sent events or as one array, and an error in mid-stream bare.
    """

    def __init__(self) -> None:
        self._object = bytearray()
        self._depth = 0
        self._is_in_string = False
        self._is_escaped = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Returns the objects that this chunk completes. One over MAX_EVENT_BYTES is skipped."""
        objects, start = [], 0
        skip_to, self._is_escaped = int(self._is_escaped), self._is_escaped and not chunk
        for found in _JSON_MARK.finditer(chunk, skip_to):
            mark = found[0]
            if self._is_in_string:
                self._is_in_string, self._is_escaped = mark != b'"', mark == b"\\"
            elif mark == b"{":
                start, self._depth = start if self._depth else found.start(), self._depth + 1
            elif self._depth and mark == b'"':
                self._is_in_string = True
            elif self._depth and mark == b"}":
                self._depth -= 1
                if not self._depth:
                    objects.append(bytes(self._object + chunk[start : found.end()]))
                    self._object.clear()
        if self._depth and len(self._object) <= MAX_EVENT_BYTES:
            self._object += chunk[start:]
        return [it for it in objects if len(it) <= MAX_EVENT_BYTES]


_MAX_COUNT = 2**40


def parse_json(data: bytes) -> Any:
    """Returns None for anything that is not valid JSON."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def value_at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def field_at(value: Any, *path: str) -> Any:
    """Like value_at, for Google's APIs, which take each key in camelCase or in snake_case."""
    for key in path:
        value = value_at(value, key) or value_at(value, re.sub("([A-Z])", r"_\1", key).lower())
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
