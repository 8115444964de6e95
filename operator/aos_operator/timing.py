"""A trial's clock, and the asyncio helpers that the operator and the proctor share."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from aos_operator.stream.terms import MAX_CLOCK_SECONDS

T = TypeVar("T")
R = TypeVar("R")


class Clock:
    """Seconds since a trial started. It is monotonic, so a change to the node's time shifts no release."""

    def __init__(self, reading: float = 0.0) -> None:
        self.restart(reading)

    def restart(self, reading: float = 0.0) -> None:
        """Sets the clock so that it shows `reading` now."""
        self._origin = time.monotonic() - reading
        self.unix_origin = time.time() - reading

    def now(self) -> float:
        return min(round(time.monotonic() - self._origin, 4), MAX_CLOCK_SECONDS)


class Wakeup:
    """A reusable notification that wakes every current waiter.

    Check your condition, then call `wait` with no `await` in between, or a notification can be missed.
    """

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def wait(self, timeout: float | None = None) -> None:
        """Returns at the next `notify`, or after `timeout` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._event.wait()


class Signal:
    """A one-time event that carries a message. If it is set twice, the first message stays."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self.message = ""

    def set(self, message: str) -> None:
        self.message = self.message or message
        self._event.set()

    async def wait(self) -> str:
        await self._event.wait()
        return self.message


async def first_of(*coroutines: Coroutine[Any, Any, T]) -> T:
    """Runs the coroutines until one returns or raises, and cancels the rest.

    In a tie, the first listed wins.
    """
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()


async def map_concurrently(items: Sequence[T], work: Callable[[T], Awaitable[R]], at_once: int) -> list[R]:
    """Applies `work` to each item, `at_once` at a time, and returns the results in order.

    The first failure cancels the rest, and is raised without an ExceptionGroup around it.
    """
    results: dict[int, R] = {}
    waiting = enumerate(items)

    async def worker() -> None:
        for index, item in waiting:
            results[index] = await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(items), at_once)):
                group.create_task(worker())
    except ExceptionGroup as failures:
        first = unwrap_group(failures)
        raise first from first.__cause__
    return [results[index] for index in range(len(items))]


def unwrap_group(error: BaseException) -> BaseException:
    """Returns the first exception inside nested ExceptionGroups, or the error itself if it is no group."""
    return unwrap_group(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
