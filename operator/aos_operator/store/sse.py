"""Finds the data of each server-sent event in a stream that arrives in arbitrary pieces."""

import re

LONGEST_EVENT = 16 * 2**20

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
                if self._data and self._size <= LONGEST_EVENT:
                    events.append(b"\n".join(self._data))
                self._data, self._size = [], 0
        self._extend(rest)
        return events

    def _extend(self, piece: bytes) -> None:
        self._size += len(piece)
        if self._size <= LONGEST_EVENT:
            self._line += piece
        elif piece:
            self._line = bytearray(b":")  # a comment, so that it is not taken for the event's end
