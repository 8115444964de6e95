"""Finds runs in the store, which holds them even after they are deleted from the cluster."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from aos_operator import __version__
from aos_operator.api import resources
from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.problems import did_you_mean
from aos_operator.api.status import Phase
from aos_operator.client.cluster import Cluster
from aos_operator.client.store import StoreClient
from aos_operator.kube.api_server import Object
from aos_operator.kube.errors import ClusterError, NotFoundError, RejectedError
from aos_operator.store.archive import RunArchive
from aos_operator.store.errors import StoreError
from aos_operator.store.layout import RunKeys
from aos_operator.store.pruning import RunEntry, is_used_by
from aos_operator.store.runs import RUN_FORMAT, StoredRun, decode_run
from aos_operator.stream.design import Design


def find_prunable(
    cluster: Cluster, store: StoreClient, names: Sequence[str], days: int | None
) -> list[tuple[RunEntry, int]]:
    """Return the deleted runs that match both `names` and the age, each with its size in bytes."""
    stored = store.runs(cluster.namespace)
    runs = cluster.list(resources.RUN)
    live = {run["metadata"]["uid"] for run in runs}
    deleted = [entry for entry in stored if entry.uid not in live and not is_used_by(entry.keys, runs)]
    for name in names:
        if name not in (known := {entry.name for entry in stored}):
            where = f"in namespace {cluster.namespace}"
            raise NotFoundError(f"the store has no run {name!r} {where}{did_you_mean(name, known)}")
        if name not in {entry.name for entry in deleted}:
            raise RejectedError(
                f"run {name} is on the cluster, or another run uses its results; delete it first"
            )
    before = datetime.now(UTC) - timedelta(days=days or 0)
    return [
        (entry, sum(size for _, size in store.list(entry.keys.folder)))
        for entry in deleted
        if (entry.name in names if names else days is not None)
        and (days is None or entry.suite_digest)  # An unreadable run has no known age.
        and (days is None or datetime.fromisoformat(entry.created) < before)
    ]


class StoreArchive(RunArchive):
    """A run's files, read from the store."""

    is_live: bool

    def __init__(self, cluster: Cluster, store: StoreClient, stored: StoredRun, *, is_live: bool) -> None:
        super().__init__(stored)
        self.cluster = cluster
        self.store = store
        self.is_live = is_live

    def sizes(self, ending: str = "") -> dict[str, int]:
        return dict(self.store.list(self.keys.trials, ending))

    def read_all(self, keys: Sequence[str]) -> Iterator[Iterator[bytes]]:
        return self.store.read_all(keys)


def find_run(cluster: Cluster, store: StoreClient, name: str, uid: str | None = None) -> StoreArchive:
    """Find the run of that name on the cluster, or else the newest deleted one. `uid` picks an exact run."""
    if (live := cluster.get(resources.RUN, name)) and uid in (None, live["metadata"]["uid"]):
        return _live_archive(cluster, store, live)
    entries = {entry.name: entry for entry in store.runs(cluster.namespace) if uid in (None, entry.uid)}
    if name not in entries:
        where = f"in namespace {cluster.namespace}, on the cluster or in the store"
        raise NotFoundError(f"there is no run {name!r} {where}{did_you_mean(name, entries)}")
    return StoreArchive(cluster, store, _read(store, entries[name].keys), is_live=False)


def find_campaign(cluster: Cluster, store: StoreClient, campaign: str) -> list[StoreArchive]:
    """Find the runs with this campaign label. A live run's labels override the stored ones."""
    labels = {entry.name: entry.labels for entry in store.runs(cluster.namespace)}
    labels |= {it["metadata"]["name"]: it["metadata"].get("labels", {}) for it in cluster.list(resources.RUN)}
    if not (names := sorted(name for name, it in labels.items() if it.get(CAMPAIGN_LABEL) == campaign)):
        hint = did_you_mean(campaign, {it[CAMPAIGN_LABEL] for it in labels.values() if CAMPAIGN_LABEL in it})
        raise NotFoundError(f"no run in namespace {cluster.namespace} has {CAMPAIGN_LABEL}={campaign}{hint}")
    return _without_superseded([find_run(cluster, store, name) for name in names])


def _without_superseded(runs: list[StoreArchive]) -> list[StoreArchive]:
    """Keep one run from each chain of retries.

    A retry replaces its run only if it is the first retry of that run to succeed. If a later one counted,
    a team could retry until it got a lucky score.
    """
    by_age = sorted(runs, key=lambda it: it.stored.resource["metadata"]["creationTimestamp"])
    origins: dict[str, str] = {}
    chosen: dict[str, StoreArchive] = {}
    for run in by_age:
        retried = run.stored.resource["spec"].get("retryOf", {}).get("uid")
        origin = origins[run.keys.uid] = origins.get(retried, retried or run.keys.uid)
        best = chosen.get(origin)
        if best is None or (_has_succeeded(run) and (not _has_succeeded(best) or best.keys.uid == retried)):
            chosen[origin] = run
    return [run for run in runs if run in chosen.values()]


def _has_succeeded(run: StoreArchive) -> bool:
    return bool(run.stored.resource.get("status", {}).get("phase") == Phase.SUCCEEDED)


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
