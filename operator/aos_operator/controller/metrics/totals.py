"""A run's totals: those of its ended tries, and the tallies of the tries under way."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aos_operator.scoring.replay import replay
from aos_operator.scoring.tally import Counts, Tally, Total, sum_counts
from aos_operator.store.errors import CorruptDataError
from aos_operator.store.interface import Store
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import TotalsRow, load_journal
from aos_operator.stream.events import Event, Opened
from aos_operator.stream.record import TrialRecord

# A resumed journal ends a little before what had been shown, until its proctors have sent the rest.
CATCH_UP_SECONDS = 3.0


class Series(NamedTuple):
    """Both are empty for an isolated trial, which Prometheus reads as no label."""

    policy: str
    tier: str

    @classmethod
    def of(cls, header: Opened) -> "Series":
        return cls(header.policy.name if header.policy else "", header.tier)


class RunTotals:
    """A counter that falls reads as a reset, so none is shown until all of it has been read back."""

    def __init__(self) -> None:
        self._ended: defaultdict[Series, Counts] = defaultdict(dict)
        self._ended_tries: set[tuple[str, int]] = set()
        self._under_way: dict[str, Tally] = {}
        self._awaited: set[str] | None = None
        self._shown_from = -math.inf
        self.is_settled = False
        self.last_progress = time.time()

    def await_only(self, trials: set[str]) -> None:
        """All has been read back but these trials, which were under way before."""
        self._awaited = trials if self._awaited is None else self._awaited & trials

    def has(self, trial: str, retry: int) -> bool:
        return (trial, retry) in self._ended_tries

    def follow(self, tally: Tally, *, is_resumed: bool) -> None:
        header = tally.record.header
        if self._awaited:
            self._awaited.discard(header.trial)
        if is_resumed:
            self._shown_from = time.monotonic() + CATCH_UP_SECONDS
        if not self.has(header.trial, header.retry):
            self._under_way[header.trial] = tally

    def add_ended(self, header: Opened, counts: Counts) -> None:
        if not self.has(header.trial, header.retry):
            self._ended_tries.add((header.trial, header.retry))
            self._ended[Series.of(header)] = sum_counts([self._ended[Series.of(header)], counts])
            if (tally := self._under_way.get(header.trial)) and tally.record.header.retry == header.retry:
                del self._under_way[header.trial]

    def records(self) -> Iterator[TrialRecord]:
        return (it.record for it in self._under_way.values() if it.record.ending is None)

    def shown(self) -> dict[Series, Counts]:
        return self._all() if self._awaited == set() and time.monotonic() >= self._shown_from else {}

    def rows(self) -> list[TotalsRow]:
        return [
            TotalsRow(*series, *key, amount)
            for series, it in self._all().items()
            for key, amount in it.items()
        ]

    def settle_at(self, rows: list[TotalsRow]) -> None:
        """For a run that has ended."""
        self._under_way, self._ended_tries, self._awaited, self._shown_from = {}, set(), set(), -math.inf
        self._ended.clear()
        self.is_settled = True
        for row in rows:
            self._ended[Series(row.policy, row.tier)][Total(row.total), row.part] = row.amount

    def _all(self) -> dict[Series, Counts]:
        parts = defaultdict(list, {series: [counts] for series, counts in self._ended.items()})
        for tally in self._under_way.values():
            parts[Series.of(tally.record.header)].append(tally.counts())
        return {series: sum_counts(its) for series, its in parts.items()}


async def read_back(totals: RunTotals, store: Store, keys: RunKeys, latest: Sequence[Event]) -> None:
    """The tries before a trial's latest."""
    header = latest[0]
    assert isinstance(header, Opened)
    for retry in range(header.retry):
        if not totals.has(header.trial, retry):
            try:
                events, _ = await load_journal(store, keys.journal(header.trial, retry))
            except CorruptDataError:
                continue  # No result rests on an earlier try.
            if events:
                record = replay(events).record
                totals.add_ended(record.header, Tally.of_ended(events, record))
