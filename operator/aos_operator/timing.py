"""The clock and the ways of waiting that the operator and the proctor share."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from aos_operator.stream.terms import MAX_CLOCK_SECONDS

T = TypeVar("T")
R = TypeVar("R")


class Clock:
    """A trial's clock. It is monotonic, so a change to the node's time moves no release."""

    def __init__(self, reading: float = 0.0) -> None:
        self.restart(reading)

    def restart(self, reading: float = 0.0) -> None:
        self._origin = time.monotonic() - reading
        self.unix_origin = time.time() - reading

    def now(self) -> float:
        return min(round(time.monotonic() - self._origin, 4), MAX_CLOCK_SECONDS)


class Wakeup:
    """Wakes everyone who is waiting. Check the state, then wait with no `await` in between."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def wait(self, timeout: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._event.wait()


class Signal:
    """An event that is set once, with a message."""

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
    """Runs until one returns or raises, and stops the rest. In a tie, the first listed counts."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()


async def map_concurrently(items: Sequence[T], work: Callable[[T], Awaitable[R]], at_once: int) -> list[R]:
    """The results in order. The first failure ends the rest, and is raised as it is."""
    results: dict[int, R] = {}
    waiting = enumerate(items)

    async def take_turns() -> None:
        for index, item in waiting:
            results[index] = await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(items), at_once)):
                group.create_task(take_turns())
    except ExceptionGroup as failures:
        first = unwrap_group(failures)
        raise first from first.__cause__
    return [results[index] for index in range(len(items))]


def unwrap_group(error: BaseException) -> BaseException:
    """The first failure, out of the groups in which task groups wrap it."""
    return unwrap_group(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
