"""A command's output, within a limit however much it prints."""

from aos_operator.stream.text import left_out

KEPT_AT_EACH_END = 256 * 1024


class BoundedOutput:
    """Keeps the beginning and the end: what a program set out to do, and how it ended."""

    def __init__(self, kept_at_each_end: int) -> None:
        self._limit = kept_at_each_end
        self._head = bytearray()
        self._tail = bytearray()
        self.total = 0

    @property
    def dropped(self) -> int:
        return self.total - len(self._head) - len(self._tail)

    def add(self, data: bytes) -> None:
        self.total += len(data)
        room = self._limit - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._limit]

    def since(self, offset: int) -> bytes:
        """From that offset in all that was printed."""
        tail_start = self.total - len(self._tail)
        missed = tail_start - max(offset, len(self._head))
        gap = left_out(missed) if missed > 0 else b""
        return bytes(self._head[offset:] + gap + self._tail[max(0, offset - tail_start) :])

    def content(self) -> bytes:
        return self.since(0)
