"""The runs that the viewer shows: those that were named, those of a campaign, or all of a namespace."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from threading import Lock
from typing import TYPE_CHECKING, Self

from aos_operator.api.campaign import campaign_of
from aos_operator.api.names import address_of, fingerprint
from aos_operator.report.campaign import CampaignState, campaign_state
from aos_operator.sdk.archives import MAX_RUNS, Archives, RunRef, expand_sweeps
from aos_operator.sdk.following import FollowedRun
from aos_operator.store.archive import RunArchive
from aos_operator.store.graderless_archive import GraderlessArchive
from aos_operator.store.layout import RunKeys
from aos_operator.store.redacted_archive import RedactedArchive

if TYPE_CHECKING:
    from aos_operator.client.store import StoreClient
    from aos_operator.sdk.client import Client

MAX_LOADED_RUNS = 8
_SEARCH_SECONDS = 3.0


class Catalog:
    """Use it in a `with` block. It may be called from several threads at once, and it shows no secrets."""

    def __init__(
        self, runs: "Sequence[RunRef]", campaign: str | None, client: "Client", *, with_graders: bool = True
    ) -> None:
        self.campaign = campaign
        self._client = client
        self._with_graders = with_graders
        self._runs: dict[str, FollowedRun] = {}  # by address
        self._keys: set[RunKeys] = set()
        self._recent: list[FollowedRun] = []
        self._store: StoreClient | None = None  # only if the cluster is searched
        self._next_search_at = 0.0
        self._lock = Lock()
        with ExitStack() as stack:
            if runs:
                self._add(stack.enter_context(Archives(expand_sweeps(runs), client=client)))
            if campaign or not runs:
                from aos_operator.client.store import open_store

                self._store = stack.enter_context(open_store(client.cluster))
                self.runs()
            if campaign:
                self.campaign_state(campaign)  # It raises if there is no such campaign.
            self._connections = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connections.close()

    @property
    def can_grow(self) -> bool:
        return self._store is not None

    def runs(self) -> dict[str, FollowedRun]:
        """Return the runs by their addresses, after looking for new ones."""
        with self._lock:
            if self._store and time.monotonic() >= self._next_search_at:
                from aos_operator.client.stored_runs import find_new_runs

                known = {it.uid for it in self._keys} if self._next_search_at else None
                found = find_new_runs(self._client.cluster, self._store, known, self.campaign, MAX_RUNS)
                self._add(list(map(RedactedArchive, found)))
                self._next_search_at = time.monotonic() + _SEARCH_SECONDS
            return dict(self._runs)

    def open(self, address: str) -> FollowedRun | None:
        """Return a run that is about to be loaded, and unload the one that was used least recently."""
        if run := self._runs.get(address) or self.runs().get(address):
            with self._lock:
                self._recent = [*(it for it in self._recent if it is not run), run]
                if len(self._recent) > MAX_LOADED_RUNS:
                    self._recent.pop(0).unload()
        return run

    def campaign_state(self, name: str) -> CampaignState:
        if self._store and self.campaign in (None, name):
            from aos_operator.sdk.campaign import read_campaign

            return read_campaign(self._client.cluster, self._store, name)
        archives = (run.archive() for run in self.runs().values())
        members = [it for it in archives if campaign_of(it.stored.resource) == name]
        deleted = [it.keys.uid for it in members if it.is_live is False]
        return campaign_state(name, [it.stored.resource for it in members], deleted)

    def _add(self, archives: list[RunArchive]) -> None:
        """A run's address is its name, unless a run that is newer or was found earlier has taken that."""
        for archive in sorted(archives, key=creation_time, reverse=True):
            if archive.keys in self._keys:
                continue
            self._keys.add(archive.keys)
            if (address := address_of(archive.keys.name)) in self._runs:
                address += f"-{fingerprint(*archive.keys)}"
            self._runs[address] = FollowedRun(archive if self._with_graders else GraderlessArchive(archive))


def creation_time(archive: RunArchive) -> str:
    return str(archive.stored.resource["metadata"].get("creationTimestamp", ""))
