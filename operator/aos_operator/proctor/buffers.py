"""Byte buffers that limit the proctor's memory use, however many agents run and however much they print."""

import tempfile
import weakref
from collections.abc import Iterator
from typing import Self

from aos_operator.outbound.inline_images import Body, view_of
from aos_operator.stream.text import truncation_marker

MAX_MEMORY_BYTES = 16 * 1024
_CHUNK_BYTES = 32 * 1024

OUTPUT_BYTES_AT_EACH_END = 256 * 1024


class Spool:
    """A bytearray-like buffer that moves to a temporary file when it outgrows MAX_MEMORY_BYTES.

    The file is deleted when the spool is closed or garbage-collected.
    """

    def __init__(self, content: bytes = b"") -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES)  # noqa: SIM115
        self._size = 0
        self.close = weakref.finalize(self, self._file.close)
        self.write_at(0, content)

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        return self.read_at(0, self._size)

    def __iadd__(self, data: bytes) -> Self:
        self.write_at(self._size, data)
        return self

    def view(self) -> Body:
        """Return the content without copying it, if it is large."""
        return view_of(self._file)

    def write_at(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        self._file.write(data)
        self._size = max(self._size, offset + len(data))

    def read_at(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def chunks(self) -> Iterator[bytes]:
        return (self.read_at(offset, _CHUNK_BYTES) for offset in range(0, self._size, _CHUNK_BYTES))

    def clear(self) -> None:
        self._file.truncate(0)
        self._size = 0


class BoundedOutput:
    """A command's output. Only the head and the tail are stored: they show how it began and how it ended."""

    def __init__(self, bytes_at_each_end: int) -> None:
        self._limit = bytes_at_each_end
        # The spool holds the head, followed by the tail as a ring buffer.
        self._spool = Spool()
        self.total = 0

    @property
    def dropped(self) -> int:
        return max(0, self.total - 2 * self._limit)

    def skip(self, size: int) -> None:
        """Count bytes that were dropped on the way. A whole tail must follow them."""
        self.total += size

    def add(self, data: bytes) -> None:
        start, self.total = self.total, self.total + len(data)
        for offset, position, size in self._segments(start, self.total):
            self._spool.write_at(position, data[offset - start : offset - start + size])

    def since(self, offset: int) -> bytes:
        """Return the output from `offset` on, with a marker in place of any bytes that were dropped."""
        tail_start = self._limit + self.dropped
        missed = tail_start - max(offset, self._limit)
        gap = truncation_marker(missed) if missed > 0 else b""
        head = self._read(offset, min(self._limit, self.total))
        return head + gap + self._read(max(offset, tail_start), self.total)

    def _read(self, start: int, end: int) -> bytes:
        return b"".join(
            self._spool.read_at(position, size) for _, position, size in self._segments(start, end)
        )

    def _segments(self, offset: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Split a range of the output into (offset in the output, position in the spool, size)."""
        while offset < end:
            within = offset % self._limit
            size = min(end - offset, self._limit - within)
            yield offset, min(offset, self._limit + within), size
            offset += size

    def content(self) -> bytes:
        return self.since(0)
