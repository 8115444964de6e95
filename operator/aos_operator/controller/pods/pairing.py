"""Keeps the proctors of Pod machines from filling a cluster on which their machines then cannot fit.

A machine's pod needs its proctor's address, so the proctor is placed first. Pairs wait in one of two lines:
those that have not yet tried, and those that have found no capacity. In each line, only as many may have a
proctor as there are machines placed, or one if there are none.
"""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import islice

from aos_operator.timing import Wakeup

# A machine that fits nowhere lets the next in its line try after this long.
MAX_TURN_SECONDS = 60.0

_Line = dict[object, float | None]  # in order, with the start of each one's turn


class PairingQueue:
    def __init__(self) -> None:
        self._new: _Line = {}
        self._short_of_capacity: _Line = {}
        self._placed = 0
        self._changed = Wakeup()

    @asynccontextmanager
    async def turn(self, holder: object, *, has_yielded: bool) -> AsyncIterator[None]:
        """Waits until `holder` may place a proctor. Its machine must be placed before the block ends."""
        line = self._short_of_capacity if has_yielded else self._new
        line[holder] = None
        try:
            while not self._is_allowed(holder, line):
                await self._changed.wait()
            line[holder] = time.monotonic()
            yield
        finally:
            for line in (self._new, self._short_of_capacity):
                line.pop(holder, None)
            self._changed.notify()

    def must_yield(self, holder: object) -> bool:
        """Notes that a holder lacks capacity. Returns whether it must delete its pods and queue again."""
        line = self._short_of_capacity
        if holder in self._new:
            line[holder] = self._new.pop(holder)
            self._changed.notify()
        if (since := line.get(holder)) is None:
            return False
        is_overdue = time.monotonic() - since > MAX_TURN_SECONDS and None in line.values()
        return is_overdue or not self._is_allowed(holder, line)

    @contextmanager
    def placed(self) -> Iterator[None]:
        """Counts a machine as placed until the block ends."""
        self._placed += 1
        self._changed.notify()
        try:
            yield
        finally:
            self._placed -= 1

    def _is_allowed(self, holder: object, line: _Line) -> bool:
        return holder in islice(line, max(1, self._placed))
