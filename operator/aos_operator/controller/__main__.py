"""The operator's entry point: wires its parts together and runs them under kopf."""

import asyncio
import os
import secrets
import socket
from typing import Any

import kopf
import prometheus_client
import structlog
from kubernetes.aio.client import ApiClient
from kubernetes.aio.config import ConfigException, load_incluster_config, load_kube_config

from aos_operator.controller import health, settings, store_api
from aos_operator.controller.campaigns import Campaigns
from aos_operator.controller.health import Health
from aos_operator.controller.kube.cache import Caches, kopf_registry, kopf_settings
from aos_operator.controller.kube.client import Kube
from aos_operator.controller.kube.objects import Key
from aos_operator.controller.kube.work_queue import WorkQueue
from aos_operator.controller.leadership import Leadership
from aos_operator.controller.logs import configure_logging
from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.controller.metrics.runs import RunMetrics
from aos_operator.controller.run.reconciler import RunReconciler
from aos_operator.controller.services import Services
from aos_operator.controller.store_api import LiveOutput, ResultRoutes
from aos_operator.store import layout
from aos_operator.store.errors import StoreError
from aos_operator.store.interface import Store
from aos_operator.store.volume import VolumeStore
from aos_operator.timing import first_of

_STORE_RETRY_SECONDS = 2.0

log = structlog.get_logger("aos_operator.controller")


class Operator:
    """One replica. Until it leads, it keeps its caches current and serves the store, but drives no run."""

    def __init__(self, config: settings.Settings, caches: Caches) -> None:
        self._config = config
        self._caches = caches
        self._registry = prometheus_client.CollectorRegistry()
        self._operator_metrics, self._run_metrics = OperatorMetrics(self._registry), RunMetrics()
        self._registry.register(self._run_metrics)
        self._queue = WorkQueue(self._operator_metrics)
        self._health = Health(caches, self._queue)
        self._store = _open_store(config)
        self._is_leading = asyncio.Event()

    async def run(self) -> None:
        try:
            load_incluster_config()
        except ConfigException:
            await load_kube_config()
        async with ApiClient() as client, health.serving(self._registry, self._health):
            kube, config = Kube(client, self._operator_metrics), self._config
            leadership = Leadership(kube, Key(config.namespace, config.release), socket.gethostname())
            try:
                await first_of(
                    self._serve(kube),
                    self._lead(leadership),
                    self._health.watch_store(self._store, self._operator_metrics),
                )
            finally:
                if config.s3:
                    await leadership.release()

    async def _lead(self, leadership: Leadership) -> None:
        """Becomes and stays the leader.

        Only replicas that share a bucket need an election: a volume has one user.
        """
        if self._config.s3:
            await leadership.acquire()
        self._is_leading.set()
        self._operator_metrics.leader.set(1)
        await (leadership.keep() if self._config.s3 else asyncio.Event().wait())
        log.error("leadership lost")
        # Exit without cleaning up, which would write to journals that the new leader owns.
        os._exit(1)

    async def _serve(self, kube: Kube) -> None:
        await self._await_usable_store()
        caches, store, secret = self._caches, self._store, await self._link_secret()
        await store.discard_unfinished(layout.BLOBS)
        results = ResultRoutes(store, caches.runs, LiveOutput(caches.pods, secret), self._health.started)
        async with store_api.serving(store, results.routes()):
            # List everything first. kopf does not say when its first list is complete, and a partial cache
            # would start trials twice.
            await caches.fill(kube)
            self._health.started.set()
            log.info("operator ready")
            services = Services(
                self._config, kube, caches, store, self._run_metrics, self._operator_metrics, secret
            )
            await first_of(self._reconcile(services), caches.relist_forever(kube))

    async def _reconcile(self, services: Services) -> None:
        if not self._is_leading.is_set():
            await self._is_leading.wait()
            # The watches may not yet show the previous leader's last writes.
            await self._caches.fill(services.kube)
        for cache in self._caches:
            cache.on_change(self._queue.add)
        campaigns, runs = Campaigns(self._store, self._queue.add), self._caches.runs
        runs.on_change(lambda key: campaigns.observe(key, runs.get(key)))
        reconciler = RunReconciler(services, campaigns, self._queue.add_after)
        try:
            await first_of(self._queue.run(reconciler.reconcile), campaigns.keep_stored())
        finally:
            await reconciler.stop()
            await campaigns.save()

    async def _await_usable_store(self) -> None:
        """Keeps the operator unready, with the reason in its probe and its log, until the store is usable."""
        while True:
            try:
                return await self._store.check_compatibility()
            except StoreError as error:
                if str(error) != self._health.startup_message:
                    log.error("store unusable", error=str(error))
                self._health.startup_message = str(error)
            await asyncio.sleep(_STORE_RETRY_SECONDS)

    async def _link_secret(self) -> bytes:
        """Loads or creates the secret from which link certificates derive.

        It is in the store, so that the next operator can reach the proctors that are already running.
        """
        while True:
            try:
                was_leading = self._is_leading.is_set()
                if secret := await self._store.get(layout.LINK_SECRET):
                    return secret
                if was_leading:
                    await self._store.put(layout.LINK_SECRET, secrets.token_bytes(32), private=True)
                    continue
            except StoreError as error:
                self._health.startup_message = str(error)
            await asyncio.sleep(1)


def _open_store(config: settings.Settings) -> Store:
    if config.s3 is None:
        return VolumeStore(config.store_path)
    from aos_operator.store.s3.store import S3Store

    return S3Store(**config.s3.model_dump(by_alias=False))


async def operate(config: settings.Settings) -> None:
    caches, stop = Caches(config.namespaces), asyncio.Event()
    registry = kopf_registry(caches)
    working = asyncio.create_task(Operator(config, caches).run())
    working.add_done_callback(lambda _: stop.set())

    @kopf.on.cleanup(registry=registry)
    async def stop_working(**_: Any) -> None:
        working.cancel()
        await asyncio.wait([working])

    await kopf.operator(
        registry=registry,
        settings=kopf_settings(caches),
        clusterwide=not config.namespaces,
        namespaces=config.namespaces,
        stop_flag=stop,
    )
    if not working.cancelled():
        working.result()


def main() -> None:
    config = settings.Settings.model_validate_json(os.environ[settings.VARIABLE])
    configure_logging(config.log_level)
    prometheus_client.disable_created_metrics()
    asyncio.run(operate(config))


if __name__ == "__main__":
    main()
