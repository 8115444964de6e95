"""Keys waiting to be reconciled. A key is worked on by one worker at a time, however often it is added."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar

import structlog

from aos_operator.controller.kube.client import ApiError
from aos_operator.controller.kube.objects import Key
from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.store.errors import StoreError

WORKERS = 8
LONGEST_PAUSE = 60.0
# Changes that come together, as a trial's do, are then seen together.
_SETTLING_TIME = 0.05

log = structlog.get_logger(__name__)
_places: ContextVar[asyncio.Semaphore] = ContextVar("places")


def pause_after(failures: int) -> float:
    return min(LONGEST_PAUSE, 0.5 * 2.0 ** min(failures, 10))


def log_failure(event: str, error: BaseException) -> None:
    """Logs an error. An outage of the API server or the store is no bug, so it gets no traceback."""
    log.error(event, error=str(error), exc_info=None if isinstance(error, ApiError | StoreError) else error)


@asynccontextmanager
async def stepping_aside() -> AsyncIterator[None]:
    """Within a reconcile, gives its worker's place to other keys during a long wait."""
    places = _places.get()
    places.release()
    try:
        yield
    finally:
        await places.acquire()


class WorkQueue:
    def __init__(self, metrics: OperatorMetrics) -> None:
        self._metrics = metrics
        self._moved_at = time.monotonic()
        self._ready: asyncio.Queue[Key] = asyncio.Queue()
        self._wanted: set[Key] = set()
        self._busy: set[Key] = set()
        self._failures: Counter[Key] = Counter()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        metrics.queue_depth.set_function(lambda: len(self._wanted))

    def seconds_without_progress(self) -> float:
        """For how long a key has been waiting for a worker while none came free."""
        return time.monotonic() - self._moved_at if self._wanted - self._busy else 0.0

    def add(self, key: Key) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._busy:
                self._ready.put_nowait(key)

    def add_after(self, key: Key, seconds: float) -> None:
        """Of several calls for a key the soonest counts, and that pass asks again for what is later."""
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + seconds:
                return
            timer.cancel()

        def wake() -> None:
            del self._timers[key]
            self.add(key)

        self._timers[key] = loop.call_later(seconds, wake)

    async def run(self, reconcile: Callable[[Key], Awaitable[None]]) -> None:
        places = asyncio.Semaphore(WORKERS)
        async with asyncio.TaskGroup() as workers:
            while True:
                key = await self._ready.get()
                self._moved_at = time.monotonic()
                await places.acquire()
                self._wanted.remove(key)
                self._busy.add(key)
                workers.create_task(self._work(reconcile, key, places))

    async def _work(
        self, reconcile: Callable[[Key], Awaitable[None]], key: Key, places: asyncio.Semaphore
    ) -> None:
        loop = asyncio.get_running_loop()
        _places.set(places)
        with structlog.contextvars.bound_contextvars(namespace=key.namespace, run=key.name):
            try:
                with self._metrics.reconcile_seconds.time():
                    await reconcile(key)
                del self._failures[key]
            except Exception as error:
                log_failure("reconcile failed", error)
                self._metrics.reconcile_errors.inc()
                self._failures[key] += 1
                loop.call_later(pause_after(self._failures[key]), self.add, key)
            finally:
                places.release()
        loop.call_later(_SETTLING_TIME, self._release, key)

    def _release(self, key: Key) -> None:
        self._busy.remove(key)
        if key in self._wanted:
            self._ready.put_nowait(key)
