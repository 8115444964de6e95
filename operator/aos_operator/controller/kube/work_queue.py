"""The queue of runs to reconcile. A key has one worker at a time, however often it is added."""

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
MAX_BACKOFF_SECONDS = 60.0
# The pause between two reconciles of one key, so that a burst of changes is handled in one.
_DEBOUNCE_SECONDS = 0.05

log = structlog.get_logger(__name__)
_worker_slots: ContextVar[asyncio.Semaphore] = ContextVar("worker_slots")


def backoff_seconds(failures: int) -> float:
    return min(MAX_BACKOFF_SECONDS, 0.5 * 2.0 ** min(failures, 10))


def log_failure(event: str, error: BaseException) -> None:
    """Logs an error. An outage of the API server or the store is no bug, so it gets no traceback."""
    log.error(event, error=str(error), exc_info=None if isinstance(error, ApiError | StoreError) else error)


@asynccontextmanager
async def release_worker() -> AsyncIterator[None]:
    """Lets other keys use this reconcile's worker slot during a long wait."""
    slots = _worker_slots.get()
    slots.release()
    try:
        yield
    finally:
        await slots.acquire()


class WorkQueue:
    def __init__(self, metrics: OperatorMetrics) -> None:
        self._metrics = metrics
        self._dequeued_at = time.monotonic()
        self._ready: asyncio.Queue[Key] = asyncio.Queue()
        self._dirty: set[Key] = set()
        self._processing: set[Key] = set()
        self._failures: Counter[Key] = Counter()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        metrics.queue_depth.set_function(lambda: len(self._dirty))

    def seconds_without_progress(self) -> float:
        """Returns how long keys have been waiting without any being dequeued."""
        return time.monotonic() - self._dequeued_at if self._dirty - self._processing else 0.0

    def add(self, key: Key) -> None:
        if key not in self._dirty:
            self._dirty.add(key)
            if key not in self._processing:
                self._ready.put_nowait(key)

    def add_after(self, key: Key, seconds: float) -> None:
        """Adds the key later.

        Only the soonest timer is kept, so each reconcile must ask again for later ones.
        """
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
        slots = asyncio.Semaphore(WORKERS)
        async with asyncio.TaskGroup() as workers:
            while True:
                key = await self._ready.get()
                self._dequeued_at = time.monotonic()
                await slots.acquire()
                self._dirty.remove(key)
                self._processing.add(key)
                workers.create_task(self._work(reconcile, key, slots))

    async def _work(
        self, reconcile: Callable[[Key], Awaitable[None]], key: Key, slots: asyncio.Semaphore
    ) -> None:
        loop = asyncio.get_running_loop()
        _worker_slots.set(slots)
        with structlog.contextvars.bound_contextvars(namespace=key.namespace, run=key.name):
            try:
                with self._metrics.reconcile_seconds.time():
                    await reconcile(key)
                del self._failures[key]
            except Exception as error:
                log_failure("reconcile failed", error)
                self._metrics.reconcile_errors.inc()
                self._failures[key] += 1
                loop.call_later(backoff_seconds(self._failures[key]), self.add, key)
            finally:
                slots.release()
        loop.call_later(_DEBOUNCE_SECONDS, self._release, key)

    def _release(self, key: Key) -> None:
        self._processing.remove(key)
        if key in self._dirty:
            self._ready.put_nowait(key)
