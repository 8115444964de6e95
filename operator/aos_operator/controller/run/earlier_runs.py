"""Finds the earlier runs that a run takes trials or outputs from."""

import time
from datetime import datetime
from typing import NamedTuple

from aos_operator.api.grading import EarlierRun
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import RunSpec
from aos_operator.api.status import Phase
from aos_operator.controller.kube.objects import Key, Object, key_of, phase_of, uid_of
from aos_operator.controller.services import Services
from aos_operator.planning.reuse import ISOLATED_FROM, RETRY_OF
from aos_operator.store.layout import RunKeys
from aos_operator.store.pruning import runs_named
from aos_operator.store.runs import StoredRun, load_run

# The runs of one `kubectl apply` are made in no promised order.
_APPEARS_WITHIN = 30.0


class NotYetError(Exception):
    """The run must wait for another."""


class EarlierRuns(NamedTuple):
    regraded: StoredRun | None
    reused: list[tuple[str, StoredRun]]  # each with the field that leads to it, the first to be asked first


async def find_earlier(
    services: Services, run: Object, spec: RunSpec, pinned: StoredRun | None
) -> EarlierRuns:
    namespace, reused, regraded = key_of(run).namespace, [], None
    if source := spec.grading.outputs_from:
        regraded = await _stored(services, namespace, source, "grading.outputsFrom")
        if phase_of(regraded.resource) is not Phase.SUCCEEDED:
            raise _invalid("grading.outputsFrom", f"run {source.name} has not succeeded")
    if source := spec.retry_of:
        live = services.caches.runs.get(Key(namespace, source.name))
        if live and uid_of(live) == source.uid and not phase_of(live).is_final:
            raise NotYetError(f"run {source.name}, which it retries, has not ended")
        retried: StoredRun | None = await _stored(services, namespace, source, RETRY_OF)
        # A retry that was cut short had not yet copied all that the run before it finished.
        while retried:
            reused.append((RETRY_OF, retried))
            before = retried.resource["spec"].get("retryOf")
            retried = before and await load_run(services.store, RunKeys(namespace, **before))
    if name := spec.isolated.from_:
        uid = pinned.isolated_from_uid if pinned else await _uid_of_latest(services, run, name)
        reused.append(
            (ISOLATED_FROM, await _stored(services, namespace, EarlierRun(name=name, uid=uid), ISOLATED_FROM))
        )
    return EarlierRuns(regraded, reused)


async def _uid_of_latest(services: Services, run: Object, name: str) -> str:
    key = key_of(run)
    if live := services.caches.runs.get(Key(key.namespace, name)):
        _refuse_a_circle(services, key, live)
        if not phase_of(live).is_final:
            raise NotYetError(f"run {name}, from which it takes isolated trials, has not ended")
        return uid_of(live)
    if stored := await runs_named(services.store, key.namespace, name):
        return stored[-1].uid
    if (
        time.time() - datetime.fromisoformat(run["metadata"]["creationTimestamp"]).timestamp()
        < _APPEARS_WITHIN
    ):
        raise NotYetError(f"there is no run {name} yet")
    raise _invalid(ISOLATED_FROM, f"there is no run {name} in this namespace, on the cluster or in the store")


def _refuse_a_circle(services: Services, key: Key, awaited: Object | None) -> None:
    seen = set()
    while awaited and not phase_of(awaited).is_final and key_of(awaited) not in seen:
        if key_of(awaited) == key:
            raise _invalid(ISOLATED_FROM, "it leads back to this run; name one that runs its own")
        seen.add(key_of(awaited))
        awaited = services.caches.runs.get(Key(key.namespace, awaited["spec"]["isolated"].get("from", "")))


async def _stored(services: Services, namespace: str, source: EarlierRun, field: str) -> StoredRun:
    if stored := await load_run(services.store, RunKeys(namespace, source.name, source.uid)):
        return stored
    raise _invalid(field, f"the store has no run {source.name} of that uid here; it was refused, or pruned")


def _invalid(field: str, message: str) -> InvalidInputError:
    return InvalidInputError([Problem(f"spec.{field}", message)])
