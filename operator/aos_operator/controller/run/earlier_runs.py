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

# How long to wait for a run that does not exist yet, since one `kubectl apply` creates runs in any order.
_APPEAR_TIMEOUT_SECONDS = 30.0


class EarlierRunPendingError(Exception):
    """The run must wait for another run to appear or to end."""


class EarlierRuns(NamedTuple):
    regraded: StoredRun | None
    reused: list[tuple[str, StoredRun]]  # in order of preference, each with the field that names it


async def find_earlier(
    services: Services, run: Object, spec: RunSpec, pinned: StoredRun | None
) -> EarlierRuns:
    """Loads the runs that `spec` refers to. `pinned` is this run's own record, if it has been stored."""
    namespace, reused, regraded = key_of(run).namespace, [], None
    if source := spec.grading.outputs_from:
        regraded = await _load_required(services, namespace, source, "grading.outputsFrom")
        if phase_of(regraded.resource) is not Phase.SUCCEEDED:
            raise _invalid("grading.outputsFrom", f"run {source.name} has not succeeded")
    if source := spec.retry_of:
        live = services.caches.runs.get(Key(namespace, source.name))
        if live and uid_of(live) == source.uid and not phase_of(live).is_final:
            raise EarlierRunPendingError(f"run {source.name}, which it retries, has not ended")
        retried: StoredRun | None = await _load_required(services, namespace, source, RETRY_OF)
        # Follow the whole chain: a retry that was cut short had not copied all that its predecessor finished.
        while retried:
            reused.append((RETRY_OF, retried))
            before = retried.resource["spec"].get("retryOf")
            retried = before and await load_run(services.store, RunKeys(namespace, **before))
    if name := spec.isolated.from_:
        uid = pinned.isolated_from_uid if pinned else await _uid_of_latest(services, run, name)
        reused.append(
            (
                ISOLATED_FROM,
                await _load_required(services, namespace, EarlierRun(name=name, uid=uid), ISOLATED_FROM),
            )
        )
    return EarlierRuns(regraded, reused)


async def _uid_of_latest(services: Services, run: Object, name: str) -> str:
    key = key_of(run)
    if live := services.caches.runs.get(Key(key.namespace, name)):
        _reject_cycle(services, key, live)
        if not phase_of(live).is_final:
            raise EarlierRunPendingError(f"run {name}, from which it takes isolated trials, has not ended")
        return uid_of(live)
    if stored := await runs_named(services.store, key.namespace, name):
        return stored[-1].uid
    if (
        time.time() - datetime.fromisoformat(run["metadata"]["creationTimestamp"]).timestamp()
        < _APPEAR_TIMEOUT_SECONDS
    ):
        raise EarlierRunPendingError(f"there is no run {name} yet")
    raise _invalid(ISOLATED_FROM, f"there is no run {name} in this namespace, on the cluster or in the store")


def _reject_cycle(services: Services, key: Key, awaited: Object | None) -> None:
    seen = set()
    while awaited and not phase_of(awaited).is_final and key_of(awaited) not in seen:
        if key_of(awaited) == key:
            raise _invalid(ISOLATED_FROM, "it leads back to this run; name one that runs its own")
        seen.add(key_of(awaited))
        awaited = services.caches.runs.get(Key(key.namespace, awaited["spec"]["isolated"].get("from", "")))


async def _load_required(services: Services, namespace: str, source: EarlierRun, field: str) -> StoredRun:
    if stored := await load_run(services.store, RunKeys(namespace, source.name, source.uid)):
        return stored
    raise _invalid(field, f"the store has no run {source.name} of that uid here; it was rejected, or pruned")


def _invalid(field: str, message: str) -> InvalidInputError:
    return InvalidInputError([Problem(f"spec.{field}", message)])
