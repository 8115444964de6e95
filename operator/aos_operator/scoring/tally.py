"""Derives the counters and histograms of /metrics from a journal.

The same events always give the same totals, so the totals survive a restart of the operator.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from enum import StrEnum

from aos_operator.scoring.waiting import idle_core_seconds
from aos_operator.stream.events import Aborted, ControlGraded, Event, Finished, Graded, Opened, Sampled, Turn
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import NANODOLLARS_PER_USD, Spend
from aos_operator.stream.terms import PAUSE_CAUSES


class Total(StrEnum):
    """The kinds of total. The values are stored in totals.json, so do not change them."""

    IDLE = "idleCoreSeconds"
    WAIT = "wait"
    FINISHED = "finished"
    RETRIES = "retries"
    REQUESTS = "requests"
    TOKENS = "tokens"
    COST = "cost"
    QUEUED = "queued"
    LATENCY = "latency"
    FIRST_TOKEN = "firstToken"
    PER_TOKEN = "perToken"


# The key's second item is a label's value, a histogram bucket's upper bound, SUM, or "" for no label.
Counts = dict[tuple[Total, str], float]
SUM = "sum"

BUCKETS = {
    # From a pod's start-up to the paper's longest time limit.
    Total.WAIT: (0.1, 1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 21600, math.inf),
    Total.LATENCY: (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600, math.inf),
    Total.FIRST_TOKEN: (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, math.inf),
    Total.PER_TOKEN: (0.002, 0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.2, 0.5, 1, math.inf),
}
_TOO_MANY_REQUESTS = 429
# Prometheus misses the increase of a counter that first appears above 0.
_INITIALISED_TO_ZERO = (
    *((Total.REQUESTS, it) for it in ("answered", "throttled", "failed", "refused")),
    *((Total.TOKENS, it) for it in ("input", "cached", "output")),
    *((it, "") for it in (Total.COST, Total.QUEUED)),
    *((it, SUM) for it in (Total.LATENCY, Total.FIRST_TOKEN, Total.PER_TOKEN)),
)


def sum_counts(all_counts: Iterable[Counts]) -> Counts:
    total: Counts = {}
    for counts in all_counts:
        for key, amount in counts.items():
            total[key] = total.get(key, 0) + amount
    return total


class Tally:
    """The running totals of one try."""

    def __init__(self, record: TrialRecord) -> None:
        self.record = record
        self._counts: Counts = {(Total.IDLE, ""): 0, (Total.WAIT, SUM): 0}
        self._counts |= dict.fromkeys(_INITIALISED_TO_ZERO if record.header.model else (), 0)
        self._waits_counted: set[str] = set()  # task ids
        self._outcomes_counted: set[str] = set()
        self._idle_counted_to = 0

    @classmethod
    def of_ended(cls, events: Sequence[Event], replayed: TrialRecord) -> Counts:
        """Returns the totals of an ended try. Samples are skipped, since `replayed` already includes them."""
        assert isinstance(events[0], Opened)
        tally = cls(TrialRecord(events[0]))
        for event in events[1:]:
            if type(event) is Turn:
                tally._count_turn(event)
            elif type(event) is not Sampled:
                tally.apply(event)
        tally.record = replayed
        return tally.counts()

    def apply(self, event: Event) -> Sequence[str]:
        """Applies an event to the record and counts it. Returns the ids of the tasks that it changed."""
        changed_tasks = self.record.apply(event)
        self._count(event, changed_tasks)
        return changed_tasks

    def _count(self, event: Event, changed_tasks: Iterable[str]) -> None:
        if isinstance(event, Turn):
            self._count_turn(event)
        elif isinstance(event, Graded | ControlGraded) and self._is_charged_to_this_run(event.judge_spend):
            self._add(Total.COST, "", event.judge_spend.charged_nanodollars / NANODOLLARS_PER_USD)
        elif isinstance(event, Aborted) and not event.final and event.reason not in PAUSE_CAUSES:
            self._add(Total.RETRIES, event.reason)
        if isinstance(event, Finished):
            changed_tasks = [it.task for it in self.record.exclusions]
        for task in map(self.record.tasks.__getitem__, changed_tasks):
            if task.started is not None and task.id not in self._waits_counted:
                self._waits_counted.add(task.id)
                self._observe(Total.WAIT, max(0.0, task.started - (task.released or 0.0)))
            # An excluded task is not final until the trial finishes, since the trial may be retried.
            is_final = task.grade is not None and (not task.exclusion or self.record.has_finished)
            if is_final and task.id not in self._outcomes_counted:
                self._waits_counted.add(task.id)
                self._outcomes_counted.add(task.id)
                self._add(Total.FINISHED, task.outcome or "")

    def counts(self) -> Counts:
        # In a running trial, lag by one sample period, so that every pod has reported each counted second.
        complete_seconds = int(self.record.latest - (0 if self.record.ending else 0.5))
        if complete_seconds > self._idle_counted_to:
            self._add(Total.IDLE, "", idle_core_seconds(self.record, self._idle_counted_to, complete_seconds))
            self._idle_counted_to = complete_seconds
        return self._counts

    def _is_charged_to_this_run(self, spend: Spend) -> bool:
        return spend.charged_nanodollars > 0 and not self.record.header.reused

    def _count_turn(self, turn: Turn) -> None:
        if self.record.header.reused:
            return
        failure = "failed" if turn.endpoint_failed or turn.status is None else "refused"
        result = "throttled" if turn.status == _TOO_MANY_REQUESTS and turn.endpoint_failed else failure
        self._add(Total.REQUESTS, "answered" if turn.is_answered else result)
        spend = turn.spend
        self._add(Total.TOKENS, "input", max(0, spend.input_tokens - spend.cached_tokens))
        self._add(Total.TOKENS, "cached", spend.cached_tokens)
        self._add(Total.TOKENS, "output", spend.output_tokens)
        self._add(Total.COST, "", spend.charged_nanodollars / NANODOLLARS_PER_USD)
        self._add(Total.QUEUED, "", turn.queued)
        if turn.is_answered:
            self._observe(Total.LATENCY, turn.latency)
            self._observe(Total.FIRST_TOKEN, turn.time_to_first_token)
            self._observe(Total.PER_TOKEN, turn.time_per_output_token)

    def _add(self, total: Total, part: str, amount: float = 1) -> None:
        self._counts[total, part] = self._counts.get((total, part), 0) + amount

    def _observe(self, total: Total, value: float | None) -> None:
        if value is not None:
            self._add(total, str(BUCKETS[total][bisect_left(BUCKETS[total], value)]))
            self._add(total, SUM, value)
