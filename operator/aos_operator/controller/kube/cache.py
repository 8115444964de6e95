"""In-memory caches of the objects that the operator watches, and the kopf set-up that feeds them.

A cache is fed by kopf's watch, by the responses to the operator's own writes, and by a periodic LIST. These
arrive in any order, so an object only ever moves forward: to a higher resourceVersion, or to deleted.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from http import HTTPStatus
from itertools import chain, repeat
from typing import Any, cast
from weakref import WeakValueDictionary

import kopf
import structlog

from aos_operator.api.names import MANAGED_BY_LABEL, MANAGER, RUN_LABEL, TRIAL_LABEL
from aos_operator.controller.kube.client import PAGE_SIZE, ApiError, Kube
from aos_operator.controller.kube.objects import (
    ARRIVALS,
    PODS,
    RUNS,
    TRIALS,
    Key,
    Kind,
    Object,
    is_being_deleted,
    is_owned_by,
    key_of,
    uid_of,
)
from aos_operator.timing import Wakeup

# Enough to outlast any write that is still in flight when its object is deleted.
_REMEMBERED_DELETIONS = 10_000


class Cache:
    """The objects of one kind, indexed by key and by the run that they belong to."""

    def __init__(self, kind: Kind, run_of: Callable[[Object], str], selector: str = "") -> None:
        self.kind = kind
        self.selector = selector
        self._run_of = run_of
        self._objects: dict[Key, Object] = {}
        self._by_run: defaultdict[Key, dict[str, Object]] = defaultdict(dict)
        self._deleted: dict[str, None] = {}
        self._listeners: list[Callable[[Key], None]] = []
        self._waiters: WeakValueDictionary[Key, Wakeup] = WeakValueDictionary()

    def on_change(self, listener: Callable[[Key], None]) -> None:
        """Calls `listener` with a run's key: now for each known run, then whenever its objects change."""
        self._listeners.append(listener)
        for run in self._by_run:
            listener(run)

    async def changes(self, key: Key, timeout: float | None = None) -> None:
        """Waits for a change to the object with this key, or to any object of the run with this key."""
        await self._waiters.setdefault(key, Wakeup()).wait(timeout)

    def get(self, key: Key) -> Object | None:
        return self._objects.get(key)

    def all(self) -> list[Object]:
        return list(self._objects.values())

    def of_run(self, run: Key) -> list[Object]:
        return list(self.by_name(run).values())

    def by_name(self, run: Key) -> Mapping[str, Object]:
        """Returns a live view of a run's objects. Do not iterate over it across an `await`."""
        return self._by_run.get(run, {})

    def put(self, obj: Object | None) -> None:
        if obj is None or uid_of(obj) in self._deleted:
            return
        key = key_of(obj)
        if known := self._objects.get(key):
            if _version(known) >= _version(obj):
                return
            if self._run_key(known) != self._run_key(obj):
                self._drop(known)
        self._objects[key] = self._by_run[self._run_key(obj)][key.name] = _slim(obj)
        self._notify(obj)

    def remove(self, obj: Object) -> None:
        self._deleted[uid_of(obj)] = None
        if len(self._deleted) > _REMEMBERED_DELETIONS:
            del self._deleted[next(iter(self._deleted))]
        known = self._objects.get(key_of(obj))
        if known and uid_of(known) == uid_of(obj):
            self._drop(known)

    def prune(self, present: Container[str], listed_at: int) -> None:
        """Removes objects that a full LIST lacks, since kopf misses deletions while its watch is down."""
        for known in list(self._objects.values()):
            if uid_of(known) not in present and _version(known) <= listed_at:
                self.remove(known)

    def _drop(self, obj: Object) -> None:
        key, run = key_of(obj), self._run_key(obj)
        del self._objects[key], self._by_run[run][key.name]
        if not self._by_run[run]:
            del self._by_run[run]
        self._notify(obj)

    def _notify(self, obj: Object) -> None:
        for listener in self._listeners:
            listener(self._run_key(obj))
        for key in (key_of(obj), self._run_key(obj)):
            if waiter := self._waiters.get(key):
                waiter.notify()

    def _run_key(self, obj: Object) -> Key:
        return Key(obj["metadata"]["namespace"], self._run_of(obj))


def _version(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


def _slim(obj: Object) -> Object:
    """Drops annotations and managedFields, which repeat the whole spec, to save memory."""
    metadata = {
        name: value for name, value in obj["metadata"].items() if name not in ("annotations", "managedFields")
    }
    return obj | {"metadata": metadata}


RELIST_SECONDS = 60

log = structlog.get_logger(__name__)


class Caches:
    def __init__(self, namespaces: Sequence[str]) -> None:
        self.is_cluster_wide = not namespaces
        self._namespaces: Sequence[str | None] = namespaces or [None]
        self.listed_at = self.tried_at = time.monotonic()
        self.runs = Cache(RUNS, lambda run: run["metadata"]["name"])
        self.trials = Cache(TRIALS, lambda trial: trial["spec"]["run"])
        self.pods = Cache(
            PODS,
            lambda pod: pod["metadata"]["labels"].get(RUN_LABEL, ""),
            f"{MANAGED_BY_LABEL}={MANAGER},{TRIAL_LABEL}",
        )
        # The operator's own arrivals are output only, and there can be very many. It does not watch them.
        self.user_arrivals = Cache(
            ARRIVALS, lambda arrival: arrival["spec"]["run"], f"{MANAGED_BY_LABEL}!={MANAGER}"
        )

    def __iter__(self) -> Iterator[Cache]:
        return iter((self.runs, self.trials, self.pods, self.user_arrivals))

    def trials_of(self, run: Object) -> list[Object]:
        """Returns a run's trials, without those of an earlier run of the same name."""
        return [trial for trial in self.trials.of_run(key_of(run)) if is_owned_by(trial, run)]

    def proof_pods_of(self, run: Object) -> list[Object]:
        """Returns the pods of a run's preflight, which no trial owns."""
        return [
            it for it in self.pods.of_run(key_of(run)) if is_owned_by(it, run) and not is_being_deleted(it)
        ]

    async def fill(self, kube: Kube) -> None:
        """Lists every kind, and brings its cache in line with the result."""
        for cache in self:
            present, versions = set[str](), []
            for namespace in self._namespaces:
                try:
                    async for page in kube.pages(cache.kind, namespace, cache.selector):
                        for obj in page.items:
                            cache.put(obj)
                        present.update(map(uid_of, page.items))
                        versions.append(page.version)
                except ApiError as error:
                    # A listed namespace takes the operator's Role with it when it is deleted. The store
                    # must still serve its results, and the other namespaces' runs must go on.
                    if namespace is None or error.status != HTTPStatus.FORBIDDEN:
                        raise
                    log.warning("namespace closed", namespace=namespace, error=str(error))
                    present.update(uid_of(it) for it in cache.all() if key_of(it).namespace == namespace)
            cache.prune(present, min(versions, default=0))
        self.listed_at = time.monotonic()

    async def relist_forever(self, kube: Kube) -> None:
        while True:
            await asyncio.sleep(RELIST_SECONDS)
            try:
                await self.fill(kube)
            except ApiError as error:
                log.warning("listing failed", error=str(error))
            self.tried_at = time.monotonic()


class _EndlessBackoffs:
    def __iter__(self) -> Iterator[float]:
        return chain((1, 2, 4, 8, 16), repeat(30))


def kopf_settings(caches: Caches) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.peering.standalone = True
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 10
    settings.watching.chunk_size = PAGE_SIZE
    if not caches.is_cluster_wide:
        # kopf would stop the operator once the watch of one deleted namespace had been refused for a minute.
        settings.networking.error_backoffs = _EndlessBackoffs()
    for cache in caches:
        if cache.selector:
            settings.watching.label_selectors[cache.kind] = cache.selector
    return settings


def kopf_registry(caches: Caches) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    def log_in(**kwargs: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_via_client(**kwargs)

    for cache in caches:
        kopf.on.event(*cache.kind, id=cache.kind.plural, param=cache, registry=registry)(_feed)
    return registry


async def _feed(*, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
    cache: Cache = param
    obj = cast(Object, event["object"])
    if event["type"] == "DELETED":
        cache.remove(obj)
    else:
        cache.put(obj)
