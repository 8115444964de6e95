"""The interface that both store backends implement. A write is durable once its call returns."""

from collections.abc import AsyncGenerator, AsyncIterable, Mapping, Sequence
from typing import Protocol

from aos_operator.store.suite_guard import SuiteGuard


class Store(Protocol):
    """A key-value store of bytes. Every failure is a StoreError.

    A prefix is a whole key or a folder of keys: `a/b` covers `a/b/c` and not `a/bc`.
    """

    suite_guard: SuiteGuard

    async def check_compatibility(self) -> None:
        """Raises if the backend lacks a feature that the store relies on."""

    async def get(self, key: str) -> bytes | None: ...

    def chunks(self, key: str, offset: int = 0) -> AsyncGenerator[bytes, None]: ...

    async def has(self, key: str) -> bool: ...

    async def sizes(self, keys: list[str]) -> list[int | None]:
        """Returns each key's size, or None for a key that does not exist."""

    async def put(self, key: str, content: bytes, *, private: bool = False) -> None:
        """Writes a key atomically: a reader sees the old content or the new, never a part."""

    async def put_all(self, contents: Mapping[str, bytes]) -> None:
        """Like `put` for each key, but faster for many small ones."""

    async def put_stream(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        """Like `put`. If `chunks` raises, even after its last chunk, nothing is stored."""

    async def write_at(self, key: str, offset: int, content: bytes, *, last: bool = False) -> None:
        """Keeps the key's first `offset` bytes and writes `content` after them.

        Unlike an append, it is safe to repeat after a failure. `last` means that the key will not grow again.
        """

    async def copy(self, source_key: str, target_key: str) -> None: ...

    async def delete(self, prefix: str) -> None: ...

    async def free_bytes(self) -> int | None:
        """Returns the free space, or None if the backend has no fixed size."""

    async def discard_unfinished(self, prefix: str) -> None:
        """Removes partial files that a killed process left. Call it before anything writes under `prefix`."""

    async def children(self, prefix: str) -> Sequence[str]:
        """Returns the names of the keys and folders directly under `prefix`."""

    async def list(self, prefix: str, ending: str = "") -> list[tuple[str, int]]:
        """Returns the keys under `prefix` that end in `ending`, sorted, with their sizes."""
