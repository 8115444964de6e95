"""Gives a run's totals what happened before this operator started."""

from collections.abc import Sequence

from aos_operator.controller.metrics.totals import RunTotals
from aos_operator.scoring.replay import replay
from aos_operator.scoring.tally import Tally
from aos_operator.store.errors import DamagedError
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import load_journal
from aos_operator.store.store import Store
from aos_operator.stream.events import Event, Opened


async def read_back(totals: RunTotals, store: Store, keys: RunKeys, latest: Sequence[Event]) -> None:
    """The tries before a trial's latest."""
    header = latest[0]
    assert isinstance(header, Opened)
    for retry in range(header.retry):
        if not totals.has(header.trial, retry):
            try:
                events, _ = await load_journal(store, keys.journal(header.trial, retry))
            except DamagedError:
                continue  # No result rests on an earlier try.
            if events:
                record = replay(events).record
                totals.add_ended(record.header, Tally.of_ended(events, record))
