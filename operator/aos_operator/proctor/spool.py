"""Bytes kept on the proctor's volume, so that its memory does not grow with the number of agents."""

import tempfile
import weakref
from collections.abc import Iterator
from typing import Self

MAX_MEMORY_BYTES = 16 * 1024
_CHUNK_BYTES = 32 * 1024


class Spool:
    """Used like a bytearray. Past MAX_MEMORY_BYTES it moves to a temporary file, which goes when it does."""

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
