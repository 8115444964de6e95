"""A command's output, within a limit however much it prints."""

from collections.abc import Iterator

from aos_operator.proctor.spool import Spool
from aos_operator.stream.text import left_out

KEPT_AT_EACH_END = 256 * 1024


class BoundedOutput:
    """Keeps the beginning and the end: what a program set out to do, and how it ended."""

    def __init__(self, kept_at_each_end: int) -> None:
        self._limit = kept_at_each_end
        # The head, and after it the tail as a ring.
        self._kept = Spool()
        self.total = 0

    @property
    def dropped(self) -> int:
        return max(0, self.total - 2 * self._limit)

    def add(self, data: bytes) -> None:
        start, self.total = self.total, self.total + len(data)
        for offset, position, size in self._stretches(start, self.total):
            self._kept.write_at(position, data[offset - start : offset - start + size])

    def since(self, offset: int) -> bytes:
        """From that offset in all that was printed."""
        tail_start = self._limit + self.dropped
        missed = tail_start - max(offset, self._limit)
        gap = left_out(missed) if missed > 0 else b""
        head = self._read(offset, min(self._limit, self.total))
        return head + gap + self._read(max(offset, tail_start), self.total)

    def _read(self, start: int, end: int) -> bytes:
        return b"".join(
            self._kept.read_at(position, size) for _, position, size in self._stretches(start, end)
        )

    def _stretches(self, offset: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Splits a range of the output into (offset in the output, position in the spool, size)."""
        while offset < end:
            within = offset % self._limit
            size = min(end - offset, self._limit - within)
            yield offset, min(offset, self._limit + within), size
            offset += size

    def content(self) -> bytes:
        return self.since(0)
