"""The operator's process: wires the parts together and runs them under kopf."""

import asyncio
import os
import secrets
from typing import Any

import kopf
import prometheus_client
import structlog
from kubernetes.aio.client import ApiClient
from kubernetes.aio.config import load_incluster_config

from aos_operator.controller import endpoints, logs, settings, store_api
from aos_operator.controller.kube.client import Kube
from aos_operator.controller.kube.watches import Caches, kopf_registry, kopf_settings
from aos_operator.controller.kube.work_queue import WorkQueue
from aos_operator.controller.live_output import LiveOutput
from aos_operator.controller.metrics import Metrics
from aos_operator.controller.run.reconciler import RunReconciler
from aos_operator.controller.services import Services
from aos_operator.controller.store_results_api import ResultRoutes
from aos_operator.store import layout
from aos_operator.store.volume import VolumeStore
from aos_operator.timing import first_of

log = structlog.get_logger("aos_operator.controller")


async def link_secret(store: VolumeStore) -> bytes:
    """Kept in the store, so that a restarted operator can reach the proctors that are running."""
    secret = await store.get(layout.LINK_SECRET)
    if secret is None:
        secret = secrets.token_bytes(32)
        await store.put(layout.LINK_SECRET, secret, private=True)
    return secret


async def work(config: settings.Settings, caches: Caches) -> None:
    queue, metrics, ready = WorkQueue(), Metrics(), asyncio.Event()
    for cache in caches:
        cache.on_change(queue.add)
    load_incluster_config()
    store = VolumeStore(config.store_path)
    await store.discard_unfinished(layout.BLOBS)
    secret = await link_secret(store)
    results = ResultRoutes(store, caches.runs, LiveOutput(caches.pods, secret), ready)
    async with (
        ApiClient() as client,
        endpoints.serving(metrics.registry, ready),
        store_api.serving(store, results.routes()),
    ):
        kube = Kube(client)
        reconciler = RunReconciler(Services(config, kube, caches, store, metrics, secret), queue.add_after)
        # kopf does not say when its first list is complete, and half a picture would start trials twice.
        await caches.fill(kube)
        ready.set()
        log.info("operator ready")
        try:
            await first_of(queue.run(reconciler.reconcile), caches.keep_pruned(kube))
        finally:
            await reconciler.stop()


async def operate(config: settings.Settings) -> None:
    caches, stop = Caches(), asyncio.Event()
    registry = kopf_registry(caches)
    working = asyncio.create_task(work(config, caches))
    working.add_done_callback(lambda _: stop.set())

    @kopf.on.cleanup(registry=registry)
    async def stop_working(**_: Any) -> None:
        working.cancel()
        await asyncio.wait([working])

    await kopf.operator(registry=registry, settings=kopf_settings(caches), clusterwide=True, stop_flag=stop)
    if not working.cancelled():
        working.result()


def main() -> None:
    config = settings.Settings.model_validate_json(os.environ[settings.VARIABLE])
    logs.configure(config.log_level)
    prometheus_client.disable_created_metrics()
    asyncio.run(operate(config))


if __name__ == "__main__":
    main()
