"""A run's counters and histograms: the sum of its ended tries and of the tries that are in progress."""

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

# After a restart, a stored journal is a little behind what was last exported. Totals stay hidden for this
# long, while the proctors send the rest.
CATCH_UP_SECONDS = 3.0


class Series(NamedTuple):
    """The labels of a total. Both are empty for an isolated trial, which Prometheus reads as no label."""

    policy: str
    tier: str

    @classmethod
    def of(cls, header: Opened) -> "Series":
        return cls(header.policy.name if header.policy else "", header.tier)


class RunTotals:
    """One run's totals.

    Prometheus reads a counter that falls as a reset, so after a restart nothing is exported until every
    trial's journal has been loaded.
    """

    def __init__(self) -> None:
        self._ended: defaultdict[Series, Counts] = defaultdict(dict)
        self._ended_tries: set[tuple[str, int]] = set()
        self._in_progress: dict[str, Tally] = {}
        self._trials_to_load: set[str] | None = None
        self._hidden_until = -math.inf
        self.is_final = False
        self.last_progress = time.time()

    def wait_for_trials(self, trials: set[str]) -> None:
        """Narrows the set of trials whose journals must be loaded before the totals are exported."""
        self._trials_to_load = trials if self._trials_to_load is None else self._trials_to_load & trials

    def has(self, trial: str, retry: int) -> bool:
        return (trial, retry) in self._ended_tries

    def follow(self, tally: Tally, *, is_resumed: bool) -> None:
        """Includes a running try's live tally in the totals."""
        header = tally.record.header
        if self._trials_to_load:
            self._trials_to_load.discard(header.trial)
        if is_resumed:
            self._hidden_until = time.monotonic() + CATCH_UP_SECONDS
        if not self.has(header.trial, header.retry):
            self._in_progress[header.trial] = tally

    def add_ended(self, header: Opened, counts: Counts) -> None:
        if not self.has(header.trial, header.retry):
            self._ended_tries.add((header.trial, header.retry))
            self._ended[Series.of(header)] = sum_counts([self._ended[Series.of(header)], counts])
            if (tally := self._in_progress.get(header.trial)) and tally.record.header.retry == header.retry:
                del self._in_progress[header.trial]

    def records(self) -> Iterator[TrialRecord]:
        return (it.record for it in self._in_progress.values() if it.record.ending is None)

    def exported(self) -> dict[Series, Counts]:
        return self._all() if self._trials_to_load == set() and time.monotonic() >= self._hidden_until else {}

    def rows(self) -> list[TotalsRow]:
        return [
            TotalsRow(*series, *key, amount)
            for series, it in self._all().items()
            for key, amount in it.items()
        ]

    def set_final(self, rows: list[TotalsRow]) -> None:
        """Replaces the totals with the stored ones of a run that has ended."""
        self._in_progress, self._ended_tries, self._trials_to_load, self._hidden_until = (
            {},
            set(),
            set(),
            -math.inf,
        )
        self._ended.clear()
        self.is_final = True
        for row in rows:
            self._ended[Series(row.policy, row.tier)][Total(row.total), row.part] = row.amount

    def _all(self) -> dict[Series, Counts]:
        parts = defaultdict(list, {series: [counts] for series, counts in self._ended.items()})
        for tally in self._in_progress.values():
            parts[Series.of(tally.record.header)].append(tally.counts())
        return {series: sum_counts(its) for series, its in parts.items()}


async def load_earlier_tries(totals: RunTotals, store: Store, keys: RunKeys, latest: Sequence[Event]) -> None:
    """Adds the tries before a trial's latest to the totals."""
    header = latest[0]
    assert isinstance(header, Opened)
    for retry in range(header.retry):
        if not totals.has(header.trial, retry):
            try:
                events, _ = await load_journal(store, keys.journal(header.trial, retry))
            except CorruptDataError:
                continue  # No score depends on an earlier try.
            if events:
                record = replay(events).record
                totals.add_ended(record.header, Tally.of_ended(events, record))
