"""Keeps a run's result rows current as its trials finish."""

import asyncio
import time

from aos_operator.api.status import Result
from aos_operator.scoring.pairs import build_groups
from aos_operator.scoring.results import compute_results
from aos_operator.scoring.summary import TrialSummary
from aos_operator.stream.design import Design

# Scoring goes over every finished trial, so it is throttled to a twentieth of the time.
_IDLE_SECONDS_PER_SCORING_SECOND = 20


class Scoreboard:
    """Computes a run's result rows from its finished trials, and caches them."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._summaries: dict[str, TrialSummary] = {}
        self._rows: list[Result] = []
        self._scored: tuple[int, bool] | None = None
        self._next_scoring_at = 0.0

    def add(self, trial: str, summary: TrialSummary) -> None:
        self._summaries[trial] = summary

    def seconds_until_current(self) -> float | None:
        """Returns when the rows may next be computed, or None if they already include every trial."""
        if self._scored and self._scored[0] == len(self._summaries):
            return None
        return max(0.0, self._next_scoring_at - time.monotonic())

    async def rows(self, *, must_be_current: bool, with_intervals: bool) -> list[Result]:
        wanted, started = (len(self._summaries), with_intervals), time.monotonic()
        if wanted != self._scored and (must_be_current or started >= self._next_scoring_at):
            self._rows = await asyncio.to_thread(self._score, list(self._summaries.values()), with_intervals)
            self._scored = wanted
            self._next_scoring_at = time.monotonic() + _IDLE_SECONDS_PER_SCORING_SECOND * (
                time.monotonic() - started
            )
        return self._rows

    def _score(self, summaries: list[TrialSummary], with_intervals: bool) -> list[Result]:
        return compute_results(
            self._design, build_groups(self._design, summaries), with_intervals=with_intervals
        )
