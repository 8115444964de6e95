"""Keeps a run's result rows current as its trials finish."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence

from aos_operator.api.status import LoadPoint, Result
from aos_operator.scoring.pairs import build_groups
from aos_operator.scoring.results import compute_results
from aos_operator.scoring.summary import TrialSummary, summarise
from aos_operator.scoring.sweep import compute_sweep
from aos_operator.scoring.turns import TallyKey, TurnTally
from aos_operator.stream.design import Design
from aos_operator.stream.events import Event
from aos_operator.stream.record import TrialRecord

# Scoring goes over every finished trial, so it is throttled to a twentieth of the time.
_IDLE_SECONDS_PER_SCORING_SECOND = 20


class Scoreboard:
    """Computes a run's result rows from its finished trials, and caches them."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._summaries: dict[str, TrialSummary] = {}
        self._tallies: dict[str, tuple[TallyKey, TurnTally]] = {}  # by trial, and only in a replay
        self._rows: list[Result] = []
        self.sweep: list[LoadPoint] = []  # as of the latest rows
        self._scored: tuple[int, bool] | None = None
        self._next_scoring_at = 0.0

    def add(self, trial: str, record: TrialRecord, events: Sequence[Event]) -> TrialSummary:
        """Takes a finished trial, in place of any earlier one of that name."""
        self._summaries[trial] = summary = summarise(record)
        self._tallies.pop(trial, None)
        if self._design.is_replay and summary.has_scored_task:
            tally = TurnTally()
            tally.add_window(record, events, self._design)
            self._tallies[trial] = (record.header.tier, summary.policy), tally
        return summary

    def seconds_until_current(self) -> float | None:
        """Returns when the rows may next be computed, or None if they already include every trial."""
        if self._scored and self._scored[0] == len(self._summaries):
            return None
        return max(0.0, self._next_scoring_at - time.monotonic())

    async def rows(self, *, must_be_current: bool, with_intervals: bool) -> list[Result]:
        wanted, started = (len(self._summaries), with_intervals), time.monotonic()
        if wanted != self._scored and (must_be_current or started >= self._next_scoring_at):
            self._rows = await asyncio.to_thread(self._score, list(self._summaries.values()), with_intervals)
            if self._design.is_replay:
                self.sweep = await asyncio.to_thread(_pooled_sweep, list(self._tallies.values()))
            self._scored = wanted
            self._next_scoring_at = time.monotonic() + _IDLE_SECONDS_PER_SCORING_SECOND * (
                time.monotonic() - started
            )
        return self._rows

    def _score(self, summaries: list[TrialSummary], with_intervals: bool) -> list[Result]:
        return compute_results(
            self._design, build_groups(self._design, summaries), with_intervals=with_intervals
        )


def _pooled_sweep(tallies: list[tuple[TallyKey, TurnTally]]) -> list[LoadPoint]:
    pooled: defaultdict[TallyKey, TurnTally] = defaultdict(TurnTally)
    for key, tally in tallies:
        pooled[key].merge(tally)
    return compute_sweep(pooled)
