"""Keeps the proctors of Pod machines from filling a cluster on which their machines then cannot fit.

A machine's pod needs its proctor's address, so the proctor is placed first. Only as many proctors may wait
for their machines as there are machines placed, or one if there are none.
"""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import islice

from aos_operator.timing import Wakeup

# A machine that fits nowhere lets the next in line try after this long.
MAX_TURN_SECONDS = 60.0


class PairingQueue:
    def __init__(self) -> None:
        self._waiting: dict[object, float | None] = {}  # in order, with the start of each one's turn
        self._placed = 0
        self._changed = Wakeup()

    @asynccontextmanager
    async def turn(self, holder: object) -> AsyncIterator[None]:
        """Waits until `holder` may place a proctor. Its machine must be placed before the block ends."""
        self._waiting[holder] = None
        try:
            while not self._is_allowed(holder):
                await self._changed.wait()
            self._waiting[holder] = time.monotonic()
            yield
        finally:
            del self._waiting[holder]
            self._changed.notify()

    def must_yield(self, holder: object) -> bool:
        """Whether a holder that lacks capacity must delete its pods and queue again."""
        if (since := self._waiting.get(holder)) is None:
            return False
        is_overdue = time.monotonic() - since > MAX_TURN_SECONDS and None in self._waiting.values()
        return is_overdue or not self._is_allowed(holder)

    @contextmanager
    def placed(self) -> Iterator[None]:
        """Counts a machine as placed until the block ends."""
        self._placed += 1
        self._changed.notify()
        try:
            yield
        finally:
            self._placed -= 1

    def _is_allowed(self, holder: object) -> bool:
        return holder in islice(self._waiting, max(1, self._placed))
