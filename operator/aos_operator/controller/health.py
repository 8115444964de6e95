"""What the probes answer. A restart mends only what is stuck inside, so liveness asks nothing outside."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from aos_operator.controller.kube.cache import Caches
from aos_operator.controller.kube.work_queue import WorkQueue
from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.store import layout
from aos_operator.store.errors import StoreError
from aos_operator.store.interface import Store

# Far more than a list with all its retries, or than reading a large run back from the store.
STUCK_SECONDS = 15 * 60
# Three lists in a row have failed.
STALE_SECONDS = 200
_STORE_CHECK_SECONDS = 10

log = structlog.get_logger(__name__)


class Health:
    def __init__(self, caches: Caches, queue: WorkQueue) -> None:
        self._caches = caches
        self._queue = queue
        self._store_fault: str | None = None
        self.starting = "starting"  # or what holds the start up
        self.started = asyncio.Event()

    def why_stuck(self) -> str | None:
        if self._queue.seconds_without_progress() > STUCK_SECONDS:
            return f"runs are waiting, and none has been reconciled for {STUCK_SECONDS}s"
        if (
            self.started.is_set()
            and time.monotonic() - max(self._caches.tried_at, self._caches.listed_at) > STUCK_SECONDS
        ):
            return f"no list of the cluster's objects has ended for {STUCK_SECONDS}s"
        return None

    def why_unready(self) -> str | None:
        if self._store_fault:
            return self._store_fault
        if not self.started.is_set():
            return self.starting
        if time.monotonic() - self._caches.listed_at > STALE_SECONDS:
            return f"the API server has answered no list for {STALE_SECONDS}s"
        return self.why_stuck()

    async def watch_store(self, store: Store, metrics: OperatorMetrics) -> None:
        while True:
            try:
                await store.has(layout.LINK_SECRET)
                metrics.show_free_space(await store.free_bytes())
                self._store_fault = None
            except StoreError as error:
                log.error("store failing", error=str(error))
                self._store_fault = str(error)
            await asyncio.sleep(_STORE_CHECK_SECONDS)


PORT = 9090


@asynccontextmanager
async def serving(registry: CollectorRegistry, health: Health) -> AsyncIterator[None]:
    app = web.Application()
    app.add_routes(
        [
            web.get("/metrics", make_aiohttp_handler(registry)),
            web.get("/readyz", _probe(health.why_unready)),
            web.get("/healthz", _probe(health.why_stuck)),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, port=PORT).start()
        yield
    finally:
        await runner.cleanup()


def _probe(why_not: Callable[[], str | None]) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        why = why_not()
        return web.Response(status=503 if why else 200, text=f"{why or 'ok'}\n")

    return answer
