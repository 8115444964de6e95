"""Reads and follows a campaign on a cluster."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import ValidationError

from aos_operator.api.status import Phase
from aos_operator.client.campaign import CampaignRecords, read_records, watch_records
from aos_operator.client.cluster import Cluster
from aos_operator.client.store import StoreClient, open_store
from aos_operator.client.watch import VERSION_MISMATCH, watch_run
from aos_operator.kube.errors import ClusterError, NotFoundError, UnreachableError
from aos_operator.report.campaign import CampaignRun, CampaignState, campaign_state

# A campaign has stopped once its runs have been at rest for this long. Runs that are applied one after
# another, and those that a raised cap resumes, need a moment to show.
SETTLE_SECONDS = 3.0


class CampaignSnapshot(NamedTuple):
    state: CampaignState
    has_stopped: bool  # every run has ended, or is suspended and has no trial at work
    outage: str = ""  # Set while the cluster is unreachable. The state is then stale.


def read_campaign(cluster: Cluster, store: StoreClient, name: str) -> CampaignState:
    """Raises NotFoundError if no run, on the cluster or in the store, has this campaign label."""
    return _state_of(name, read_records(cluster, store, name))


def watch_campaign(cluster: Cluster, name: str, timeout: float | None) -> Iterator[CampaignSnapshot]:
    """Yield a snapshot about once a second, until the campaign stops or `timeout` seconds have passed."""
    started_at = changed_at = time.monotonic()
    with open_store(cluster) as store:
        first = read_records(cluster, store, name)
    earlier = _state_of(name, first)
    for records in watch_records(cluster, name, first):
        state, now = _state_of(name, records), time.monotonic()
        is_late = timeout is not None and now - started_at >= timeout
        if state != earlier or records.outage:
            earlier, changed_at = state, now
        has_stopped = False
        if not records.outage and (is_late or now - changed_at >= SETTLE_SECONDS):
            has_stopped, changed_at = _has_stopped(cluster, state), now
        yield CampaignSnapshot(state, has_stopped, records.outage)
        if has_stopped or is_late:
            return


def _state_of(name: str, records: CampaignRecords) -> CampaignState:
    try:
        return campaign_state(name, records.resources, records.deleted, records.ledger)
    except ValidationError as error:
        raise ClusterError(VERSION_MISMATCH) from error


def _has_stopped(cluster: Cluster, state: CampaignState) -> bool:
    unfinished = [it for it in state.runs if it.is_unfinished]
    return all(it.status.phase is Phase.SUSPENDED for it in unfinished) and all(
        _is_idle(cluster, it) for it in unfinished
    )


def _is_idle(cluster: Cluster, run: CampaignRun) -> bool:
    """Only a suspended run's trials tell whether they are paused or still finishing."""
    try:
        snapshot = next(watch_run(cluster, run.name, run.uid, timeout=0))
    except (NotFoundError, UnreachableError):
        return False  # The watch will show what happened.
    return snapshot.has_stopped and snapshot.status.phase is Phase.SUSPENDED
