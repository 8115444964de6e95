"""Serves /healthz, /readyz and /metrics.

A restart only fixes a process that is stuck, so liveness never depends on the API server or the store.
"""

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

# Far longer than a LIST with all its retries, or than reloading a large run from the store.
STUCK_SECONDS = 15 * 60
# Long enough for three periodic LISTs in a row to have failed.
STALE_SECONDS = 200
_STORE_CHECK_SECONDS = 10

log = structlog.get_logger(__name__)


class Health:
    def __init__(self, caches: Caches, queue: WorkQueue) -> None:
        self._caches = caches
        self._queue = queue
        self._store_error: str | None = None
        self.startup_message = "starting"  # the readiness message until `started` is set
        self.started = asyncio.Event()

    def liveness_problem(self) -> str | None:
        if self._queue.seconds_without_progress() > STUCK_SECONDS:
            return f"runs are waiting, and none has been reconciled for {STUCK_SECONDS}s"
        if (
            self.started.is_set()
            and time.monotonic() - max(self._caches.tried_at, self._caches.listed_at) > STUCK_SECONDS
        ):
            return f"no LIST call to the API server has returned for {STUCK_SECONDS}s"
        return None

    def readiness_problem(self) -> str | None:
        if self._store_error:
            return self._store_error
        if not self.started.is_set():
            return self.startup_message
        if time.monotonic() - self._caches.listed_at > STALE_SECONDS:
            return f"no LIST call to the API server has succeeded for {STALE_SECONDS}s"
        return self.liveness_problem()

    async def watch_store(self, store: Store, metrics: OperatorMetrics) -> None:
        while True:
            try:
                await store.has(layout.LINK_SECRET)
                metrics.show_free_space(await store.free_bytes())
                self._store_error = None
            except StoreError as error:
                log.error("store failing", error=str(error))
                self._store_error = str(error)
            await asyncio.sleep(_STORE_CHECK_SECONDS)


PORT = 9090


@asynccontextmanager
async def serving(registry: CollectorRegistry, health: Health) -> AsyncIterator[None]:
    app = web.Application()
    app.add_routes(
        [
            web.get("/metrics", make_aiohttp_handler(registry)),
            web.get("/readyz", _probe(health.readiness_problem)),
            web.get("/healthz", _probe(health.liveness_problem)),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, port=PORT).start()
        yield
    finally:
        await runner.cleanup()


def _probe(find_problem: Callable[[], str | None]) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        problem = find_problem()
        return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")

    return handle
