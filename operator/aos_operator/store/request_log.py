"""Earlier requests on disk, so that any of them can be the base of a later one without taking memory."""

import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from aos_operator.store.deltas import Piece

# A request in more parts than this is written again in one, so that reading it stays quick.
_MAX_PARTS = 512


class Span(NamedTuple):
    offset: int
    size: int


class RequestLog:
    """A temporary file that holds new bytes once, and for each request the list of its parts."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0

    def add(self, base: Span | None, pieces: Sequence[Piece]) -> Span:
        """Returns the request's handle. Raises ValueError if a piece lies outside the base."""
        of_base = self._parts(base) if base else []
        parts: list[Span] = []
        for piece in pieces:
            for part in [self._append(piece)] if isinstance(piece, bytes) else _slice(of_base, *piece):
                if parts and parts[-1].offset + parts[-1].size == part.offset:
                    parts[-1] = Span(parts[-1].offset, parts[-1].size + part.size)
                else:
                    parts.append(part)
        if len(parts) > _MAX_PARTS:
            parts = [self._append(b"".join(map(self._read, parts)))]
        return self._append(msgspec.msgpack.encode(parts))

    def read(self, request: Span) -> bytes:
        return b"".join(map(self._read, self._parts(request)))

    def length_of(self, request: Span) -> int:
        return sum(part.size for part in self._parts(request))

    def _parts(self, request: Span) -> list[Span]:
        return msgspec.msgpack.decode(self._read(request), type=list[Span])

    def _append(self, content: bytes) -> Span:
        span = Span(self.size, len(content))
        self._file.seek(span.offset)
        self.size += self._file.write(content)
        return span

    def _read(self, span: Span) -> bytes:
        self._file.seek(span.offset)
        return self._file.read(span.size)


def _slice(parts: Sequence[Span], start: int, length: int) -> Iterator[Span]:
    position, end = 0, start + length
    for offset, size in parts:
        first, last = max(start, position), min(end, position + size)
        if first < last:
            yield Span(offset + first - position, last - first)
        position += size
    if not 0 <= start <= end <= position:
        raise ValueError("a piece lies outside its base")
