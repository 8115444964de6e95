"""Which stored runs `aosctl prune` may remove."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from aos_operator.api import resources
from aos_operator.api.problems import suggestion
from aos_operator.client.cluster import Cluster
from aos_operator.client.store import StoreClient
from aos_operator.kube.errors import NotFoundError, RefusedError
from aos_operator.store.pruning import RunEntry, is_drawn_on


def prunable(
    cluster: Cluster, store: StoreClient, names: Sequence[str], days: int | None
) -> list[tuple[RunEntry, int]]:
    """With their sizes. Given both names and an age, a run must match both."""
    stored = store.runs(cluster.namespace)
    runs = cluster.list(resources.RUN)
    live = {run["metadata"]["uid"] for run in runs}
    deleted = [entry for entry in stored if entry.uid not in live and not is_drawn_on(entry.keys, runs)]
    for name in names:
        if name not in (known := {entry.name for entry in stored}):
            where = f"in namespace {cluster.namespace}"
            raise NotFoundError(f"the store has no run {name!r} {where}{suggestion(name, known)}")
        if name not in {entry.name for entry in deleted}:
            raise RefusedError(f"run {name} is on the cluster, or another run draws on it; delete it first")
    before = datetime.now(UTC) - timedelta(days=days or 0)
    return [
        (entry, sum(size for _, size in store.list(entry.keys.folder)))
        for entry in deleted
        if (entry.name in names if names else days is not None)
        and (days is None or entry.suite_digest)  # the age of one that cannot be read is not known
        and (days is None or datetime.fromisoformat(entry.created) < before)
    ]
