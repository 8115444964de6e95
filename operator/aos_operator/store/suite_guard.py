"""Stops pruning from deleting a suite that is being uploaded or opened. Each store has one guard."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager

# How long a claim lasts. It covers the time between a push and the run that uses it.
CLAIM_SECONDS = 600.0


class SuiteGuard:
    """Holds short-lived claims on keys.

    Memory is enough: only one operator writes to a store, and a restart ends its uploads too.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = asyncio.Lock()
        self._claimed_at: dict[str, float] = {}
        self._uploads = 0
        self._paused_at = 0.0
        self._paused_seconds = 0.0

    @asynccontextmanager
    async def claiming(self, keys: Iterable[str]) -> AsyncIterator[None]:
        """Claims the keys, whether or not they exist yet, after waiting for any prune that is running."""
        async with self._lock:
            self._drop_expired_claims()
            self._claimed_at |= dict.fromkeys(keys, self._now())
            yield

    @asynccontextmanager
    async def pruning(self) -> AsyncIterator[Collection[str]]:
        """Yields the claimed keys, which the prune must not delete. No key can be claimed meanwhile."""
        async with self._lock:
            self._drop_expired_claims()
            yield self._claimed_at.keys()

    @contextmanager
    def uploading(self) -> Iterator[None]:
        """Stops claims from expiring during an upload, which can take any length of time."""
        if not self._uploads:
            self._paused_at = self._clock()
        self._uploads += 1
        try:
            yield
        finally:
            self._uploads -= 1
            if not self._uploads:
                self._paused_seconds += self._clock() - self._paused_at

    def _now(self) -> float:
        return (self._paused_at if self._uploads else self._clock()) - self._paused_seconds

    def _drop_expired_claims(self) -> None:
        oldest = self._now() - CLAIM_SECONDS
        self._claimed_at = {key: at for key, at in self._claimed_at.items() if at > oldest}
