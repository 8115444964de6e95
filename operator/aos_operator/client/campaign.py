"""Reads and watches a campaign: its runs on the cluster, its deleted runs in the store, and its ledger."""

from collections.abc import Iterator
from typing import NamedTuple

from aos_operator.api import resources
from aos_operator.api.campaign import Account, account_of, campaign_of
from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.problems import did_you_mean
from aos_operator.client.cluster import Cluster
from aos_operator.client.retry import Retrier
from aos_operator.client.store import StoreClient
from aos_operator.client.watch import ObjectWatcher
from aos_operator.kube.api_server import Object
from aos_operator.kube.errors import ClusterError, NotFoundError, UnreachableError
from aos_operator.store import layout
from aos_operator.store.campaigns import decode_ledger
from aos_operator.store.errors import StoreError
from aos_operator.store.runs import decode_run


class CampaignRecords(NamedTuple):
    resources: list[Object]
    deleted: frozenset[str]  # by UID
    ledger: list[Account]
    outage: str = ""  # Set while the cluster is unreachable. The other fields are then stale.


def read_records(cluster: Cluster, store: StoreClient, campaign: str) -> CampaignRecords:
    """Find every run that has had a part in the campaign, also those that a retry has replaced."""
    entries, live = store.runs(cluster.namespace), cluster.list(resources.RUN)
    live_uids = {it["metadata"]["uid"] for it in live}
    members = [it for it in live if campaign_of(it) == campaign]
    key = layout.ledger(cluster.namespace, campaign)
    try:
        content = b"".join(b"".join(chunks) for chunks in store.read_all([key]))
        ledger = decode_ledger(content, key) if content else []
        gone = [it for it in entries if it.labels.get(CAMPAIGN_LABEL) == campaign and it.uid not in live_uids]
        stored = [decode_run(b"".join(it)).resource for it in store.read_all([it.keys.run for it in gone])]
    except StoreError as error:
        raise ClusterError(str(error)) from error
    if not (members or stored):
        known = {*map(campaign_of, live), *(it.labels.get(CAMPAIGN_LABEL, "") for it in entries)} - {""}
        hint = did_you_mean(campaign, known)
        raise NotFoundError(f"no run in namespace {cluster.namespace} has {CAMPAIGN_LABEL}={campaign}{hint}")
    return CampaignRecords(members + stored, frozenset(it.uid for it in gone), ledger)


def watch_records(cluster: Cluster, campaign: str, first: CampaignRecords) -> Iterator[CampaignRecords]:
    """Yield the records about once a second, without end. A run that leaves stays as it was last seen."""
    watcher, retrier = ObjectWatcher(cluster, resources.RUN, f"{CAMPAIGN_LABEL}={campaign}"), Retrier()
    records, seen = first, {it["metadata"]["uid"]: it for it in first.resources}
    ledger = {it.uid: it for it in first.ledger}
    while True:
        try:
            live = {it["metadata"]["uid"]: it for it in watcher.poll().values()}
            retrier.reset()
            seen |= live
            ledger |= {uid: account_of(it).after(ledger.get(uid)) for uid, it in live.items()}
            records = CampaignRecords(
                list(seen.values()), frozenset(seen.keys() - live.keys()), list(ledger.values())
            )
        except UnreachableError as error:
            retrier.wait_or_raise(error)
            records = records._replace(outage=str(error))
        yield records
