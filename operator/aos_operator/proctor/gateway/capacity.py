"""An amount that requests borrow and give back, in order of arrival."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Capacity:
    def __init__(self, total: int) -> None:
        self._free = total
        self._line = asyncio.Lock()
        self._returned = asyncio.Event()
        self._waiting = 0

    def would_wait(self, amount: int) -> bool:
        return self._waiting > 0 or amount > self._free

    @asynccontextmanager
    async def borrowed(self, amount: int) -> AsyncIterator[Callable[[int], None]]:
        """Gives a function that returns all but some of the amount early."""
        self._waiting += 1
        try:
            async with self._line:
                while amount > self._free:
                    self._returned.clear()
                    await self._returned.wait()
                self._free -= amount
        finally:
            self._waiting -= 1

        def keep_only(kept: int) -> None:
            nonlocal amount
            self._free, amount = self._free + amount - kept, kept
            self._returned.set()

        try:
            yield keep_only
        finally:
            keep_only(0)
