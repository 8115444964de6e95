"""Finds a run in the store, which keeps it after it has left the cluster."""

from aos_operator.api import resources
from aos_operator.api.problems import suggestion
from aos_operator.client.cluster import Cluster
from aos_operator.client.errors import ClientError, NotFoundError
from aos_operator.client.store import StoreClient
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import StoredRun, decode_run
from aos_operator.store.volume import StoreError
from aos_operator.stream.text import one_line


def find_run(cluster: Cluster, store: StoreClient, name: str) -> tuple[RunKeys, StoredRun]:
    """The run of that name on the cluster, else the last that had it."""
    if live := cluster.get(resources.RUN, name):
        keys = RunKeys(cluster.namespace, name, live["metadata"]["uid"])
        try:
            return keys, _read(store, keys)
        except NotFoundError:
            why = one_line(live.get("status", {}).get("message") or "the operator has not taken it up")
            raise NotFoundError(f"run {name} has stored nothing: {why}") from None
    found = [(keys, _read(store, keys)) for keys in _stored_under(store, cluster.namespace, name)]
    if not found:
        names = [run["metadata"]["name"] for run in cluster.list(resources.RUN)]
        where = f"in namespace {cluster.namespace}, on the cluster or in the store"
        raise NotFoundError(f"there is no run {name!r} {where}{suggestion(name, names)}")
    return max(found, key=lambda it: it[1].resource["metadata"]["creationTimestamp"])


def _stored_under(store: StoreClient, namespace: str, name: str) -> list[RunKeys]:
    folder = RunKeys(namespace, name, "").folder
    listed = {key for key, _ in store.list(folder)}
    candidates = {RunKeys(namespace, name, key.removeprefix(folder).partition("/")[0]) for key in listed}
    return sorted(keys for keys in candidates if keys.run in listed)


def _read(store: StoreClient, keys: RunKeys) -> StoredRun:
    try:
        return decode_run(b"".join(store.read(keys.run)))
    except StoreError as error:
        raise ClientError(str(error)) from error
