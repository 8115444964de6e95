"""Finds runs in the store, which holds them even after they are deleted from the cluster."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from aos_operator import __version__
from aos_operator.api import resources
from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.problems import did_you_mean
from aos_operator.client.cluster import Cluster
from aos_operator.client.store import StoreClient
from aos_operator.errors import AosWarning
from aos_operator.kube.api_server import Object
from aos_operator.kube.errors import ClusterError, ForbiddenError, NotFoundError, RejectedError
from aos_operator.protocol.messages import Peek
from aos_operator.store.archive import RunArchive
from aos_operator.store.errors import StoreError
from aos_operator.store.layout import RunKeys
from aos_operator.store.pruning import RunEntry, select_removable
from aos_operator.store.retries import without_superseded
from aos_operator.store.runs import RUN_FORMAT, StoredRun, decode_run
from aos_operator.stream import journal
from aos_operator.stream.design import Design


def find_prunable(
    cluster: Cluster, store: StoreClient, names: Sequence[str], days: int | None
) -> list[tuple[RunEntry, int]]:
    """Return the deleted runs that match both `names` and the age, each with its size in bytes.

    A run that a kept one rests on is left out, with a warning. Asking for only such runs by name is an error.
    """
    stored, live = store.runs(cluster.namespace), cluster.list(resources.RUN)
    before = datetime.now(UTC) - timedelta(days=days or 0)
    unwanted = {
        entry.uid
        for entry in stored
        if (entry.name in names if names else days is not None)
        and (days is None or entry.suite_digest)  # An unreadable run has no known age.
        and (days is None or datetime.fromisoformat(entry.created) < before)
    }
    removable, spared, unsure = select_removable(stored, live, unwanted)
    live_uids = {run["metadata"]["uid"] for run in live}
    for name in names:
        if not (uids := {entry.uid for entry in stored if entry.name == name}):
            hint = did_you_mean(name, {entry.name for entry in stored})
            raise NotFoundError(f"the store has no run {name!r} in namespace {cluster.namespace}{hint}")
        if not (deleted := uids - live_uids):
            raise RejectedError(f"run {name} is on the cluster; delete it first")
        if deleted <= spared.keys():
            raise RejectedError(f"run {spared[min(deleted)]} rests on run {name}; delete and prune that too")
        if deleted <= spared.keys() | unsure.keys():
            raise RejectedError(_unreadable(cluster, unsure[min(deleted - spared.keys())], f"run {name}"))
    if unsure:
        message = _unreadable(cluster, min(unsure.values()), f"{len(unsure)} run(s)")
        warnings.warn(message, AosWarning, stacklevel=3)
    for entry in stored:
        if user := spared.get(entry.uid):
            warnings.warn(f"run {entry.name} stays, since run {user} rests on it", AosWarning, stacklevel=3)
    return [(entry, sum(size for _, size in store.list(entry.keys.folder))) for entry in removable]


def _unreadable(cluster: Cluster, name: str, staying: str) -> str:
    return (
        f"{staying} must stay, since the run.json of run {name} is unreadable, and what that run rests on is "
        f"unknown; once it is off the cluster, remove it with `aosctl prune {name} -n {cluster.namespace}`"
    )


def remove_runs(cluster: Cluster, store: StoreClient, entries: Sequence[RunEntry]) -> None:
    """Remove runs from the store, unless a run that has appeared since they were chosen rests on one."""
    if not entries:
        return
    stored, unwanted = store.runs(cluster.namespace), {entry.uid for entry in entries}
    removable, spared, unsure = select_removable(stored, cluster.list(resources.RUN), unwanted)
    for entry in entries:
        if user := spared.get(entry.uid):
            raise RejectedError(f"run {user} now rests on run {entry.name}, so nothing was removed")
        if user := unsure.get(entry.uid):
            raise RejectedError(_unreadable(cluster, user, f"run {entry.name}"))
    for entry in removable:
        store.remove_run(entry.keys)


class StoreArchive(RunArchive):
    """A run's files, read from the store."""

    def __init__(
        self, cluster: Cluster, store: StoreClient, stored: StoredRun, *, is_live: bool | None
    ) -> None:
        super().__init__(stored)
        self.cluster = cluster
        self.store = store
        self.is_live = is_live

    def sizes(self, ending: str = "") -> dict[str, int]:
        return dict(self.store.list(self.keys.trials, ending))

    def read_all(self, keys: Sequence[str]) -> Iterator[Iterator[bytes]]:
        return self.store.read_all(keys)

    def reopened(self) -> RunArchive:
        if not self.is_live:
            return self
        live = self.cluster.get(resources.RUN, self.keys.name)
        if live and live["metadata"]["uid"] == self.keys.uid:
            is_same = (
                live["metadata"]["resourceVersion"] == self.stored.resource["metadata"]["resourceVersion"]
            )
            return self if is_same else _live_archive(self.cluster, self.store, live)
        stored = self.stored
        with suppress(NotFoundError):  # It was deleted before anything was stored.
            stored = _read(self.store, self.keys)
        return StoreArchive(self.cluster, self.store, stored, is_live=False)

    def read_lines(self, key: str, offset: int) -> bytes:
        return journal.complete_lines(b"".join(self.store.read(key, offset)))

    def read_outlines(self, keys: Sequence[str]) -> Iterator[bytes]:
        # The operator sends only the outlines, unless it is of an earlier version.
        return (journal.outline(b"".join(it)) for it in self.store.read_all(keys, as_outlines=True))

    def running_outputs(self, pod: str, task: str) -> dict[tuple[str, str], bytes]:
        requests = [Peek(role, task, []) for role in ("agent", "grader") if self.is_live]
        answers = (self.store.peek(self.keys.namespace, pod, it) for it in requests)
        return {(it.task, it.source): it.content for answer in answers for it in answer.outputs}


def find_run(cluster: Cluster, store: StoreClient, name: str, uid: str | None = None) -> StoreArchive:
    """Find the run of that name on the cluster, or else the newest deleted one. `uid` picks an exact run."""
    live, refusal = None, None
    try:
        live = cluster.get(resources.RUN, name)
    except ForbiddenError as error:  # A deleted namespace takes its users' permissions with it.
        refusal = error
    if live and uid in (None, live["metadata"]["uid"]):
        return _live_archive(cluster, store, live)
    entries = {entry.name: entry for entry in store.runs(cluster.namespace) if uid in (None, entry.uid)}
    if name not in entries:
        if refusal:
            raise refusal
        where = f"in namespace {cluster.namespace}, on the cluster or in the store"
        raise NotFoundError(f"there is no run {name!r} {where}{did_you_mean(name, entries)}")
    return StoreArchive(cluster, store, _read(store, entries[name].keys), is_live=None if refusal else False)


def find_campaign(cluster: Cluster, store: StoreClient, campaign: str) -> list[StoreArchive]:
    """Find the runs with this campaign label. A live run's labels override the stored ones."""
    labels = {entry.name: entry.labels for entry in store.runs(cluster.namespace)}
    with suppress(ForbiddenError):  # as in find_run
        live = (it["metadata"] for it in cluster.list(resources.RUN))
        labels |= {it["name"]: it.get("labels", {}) for it in live}
    if not (names := sorted(name for name, it in labels.items() if it.get(CAMPAIGN_LABEL) == campaign)):
        hint = did_you_mean(campaign, {it[CAMPAIGN_LABEL] for it in labels.values() if CAMPAIGN_LABEL in it})
        raise NotFoundError(f"no run in namespace {cluster.namespace} has {CAMPAIGN_LABEL}={campaign}{hint}")
    return without_superseded([find_run(cluster, store, name) for name in names])


def find_new_runs(
    cluster: Cluster, store: StoreClient, known: Collection[str] | None, campaign: str | None, limit: int
) -> list[StoreArchive]:
    """Find the newest `limit` runs of the campaign, or of the namespace, without the `known` UIDs.

    Listing the store is slow, so only the first search, whose `known` is None, includes deleted runs.
    """
    live = {it["metadata"]["uid"]: it for it in cluster.list(resources.RUN)}
    entries = store.runs(cluster.namespace) if known is None else []
    deleted = {it.uid: it for it in entries if it.uid not in live and it.suite_digest is not None}
    found = [(it.created, uid, it.labels) for uid, it in deleted.items()]
    found += [
        (it["metadata"]["creationTimestamp"], uid, it["metadata"].get("labels", {}))
        for uid, it in live.items()
    ]
    uids = [uid for _, uid, labels in sorted(found) if campaign in (None, labels.get(CAMPAIGN_LABEL))]
    return [
        _live_archive(cluster, store, live[uid])
        if uid in live
        else StoreArchive(cluster, store, _read(store, deleted[uid].keys), is_live=False)
        for uid in uids[-limit:]
        if uid not in (known or ())
    ]


def _live_archive(cluster: Cluster, store: StoreClient, live: Object) -> StoreArchive:
    # Drop the annotations, because kubectl's last-applied annotation repeats the whole spec.
    metadata = {
        name: it for name, it in live["metadata"].items() if name not in ("annotations", "managedFields")
    }
    resource = live | {"metadata": metadata}
    try:
        stored = _read(store, RunKeys(cluster.namespace, metadata["name"], metadata["uid"]))
    except NotFoundError:  # The run was rejected or has not started, so nothing is stored yet.
        stored = StoredRun(RUN_FORMAT, __version__, "", resource, Design())
    return StoreArchive(cluster, store, replace(stored, resource=resource), is_live=True)


def _read(store: StoreClient, keys: RunKeys) -> StoredRun:
    try:
        return decode_run(b"".join(store.read(keys.run)))
    except StoreError as error:
        raise ClusterError(str(error)) from error
