"""What the operator needs of a store. A write is durable when its call returns."""

from collections.abc import AsyncGenerator, AsyncIterable, Mapping, Sequence
from typing import Protocol

from aos_operator.store.suite_guard import SuiteGuard


class Store(Protocol):
    """A prefix is a whole key or a folder of keys: `a/b` covers `a/b/c` and not `a/bc`.

    Every failure is a StoreError.
    """

    suite_guard: SuiteGuard

    async def check_compatibility(self) -> None:
        """Raises if the backend lacks a feature that the store relies on."""

    async def get(self, key: str) -> bytes | None: ...

    def chunks(self, key: str, offset: int = 0) -> AsyncGenerator[bytes, None]: ...

    async def has(self, key: str) -> bool: ...

    async def sizes(self, keys: list[str]) -> list[int | None]:
        """None for a key that is not there."""

    async def put(self, key: str, content: bytes, *, private: bool = False) -> None:
        """A reader sees the old content or the new, never a part."""

    async def put_all(self, contents: Mapping[str, bytes]) -> None:
        """As `put` for each, but quicker for many small ones."""

    async def put_stream(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        """As `put`. If `chunks` raises, even after its last chunk, nothing is stored."""

    async def write_at(self, key: str, offset: int, content: bytes, *, last: bool = False) -> None:
        """Extends the first `offset` bytes. Unlike an append, it is safe to repeat after a failure.

        `last` says that the key will grow no more.
        """

    async def copy(self, source_key: str, target_key: str) -> None: ...

    async def delete(self, prefix: str) -> None: ...

    async def free_bytes(self) -> int | None:
        """None if the store has no size."""

    async def discard_unfinished(self, prefix: str) -> None:
        """Removes what a killed process left half written. Call it before anything writes there."""

    async def children(self, prefix: str) -> Sequence[str]:
        """The names of what is directly under a folder of keys."""

    async def list(self, prefix: str, ending: str = "") -> list[tuple[str, int]]:
        """Keys in order, with their sizes."""
