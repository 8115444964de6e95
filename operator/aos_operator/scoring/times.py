"""Computes a report's timing figures: waits, durations, concurrency, and how agents ended their tasks."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct

from aos_operator.scoring.pairs import rounded
from aos_operator.scoring.summary import TaskResult, TrialSummary
from aos_operator.stream.terms import Outcome


class Distribution(Struct, frozen=True):
    count: int
    mean: float
    p50: float
    p90: float
    p99: float
    max: float


def compute_distribution(values: Sequence[float], *, interpolates: bool = True) -> Distribution | None:
    """Without `interpolates`, a percentile is its lower neighbour."""
    if not values:
        return None
    figures = (
        np.mean(values),
        *np.percentile(values, [50, 90, 99, 100], method="linear" if interpolates else "lower"),
    )
    return Distribution(len(values), *(round(float(it), 6) for it in figures))


class Times(Struct, frozen=True, rename="camel"):
    """Task times in seconds. As in AOS-Bench, service and turnaround cover tasks that the agent ended."""

    wait: Distribution | None
    service: Distribution | None
    turnaround: Distribution | None
    duration: Distribution | None  # of every task that started
    mean_concurrency: float | None
    peak_concurrency: int | None


class Stopping(Struct, frozen=True, rename="camel"):
    """Counts the started tasks by how the agent ended them."""

    done_and_passed: int = 0
    done_and_failed: int = 0
    gave_up: int = 0
    never_stopped: int = 0


def compute_times(results: Sequence[TaskResult], streams: Sequence[TrialSummary] = ()) -> Times:
    ended_by_agent = [
        (it.wait or 0.0, it.duration) for it in results if it.reported and it.duration is not None
    ]
    concurrencies = [it.concurrency for it in streams if it.concurrency]
    return Times(
        wait=compute_distribution([it.wait for it in results if it.wait is not None]),
        service=compute_distribution([service for _, service in ended_by_agent]),
        turnaround=compute_distribution([wait + service for wait, service in ended_by_agent]),
        duration=compute_distribution([it.duration for it in results if it.duration is not None]),
        mean_concurrency=rounded(fmean(it.mean for it in concurrencies), 3) if concurrencies else None,
        peak_concurrency=max((it.peak for it in concurrencies), default=None),
    )


def count_stopping_points(results: Sequence[TaskResult]) -> Stopping:
    return Stopping(**Counter(_stopping_point(it) for it in results if it.started))


def _stopping_point(result: TaskResult) -> str:
    if result.reported is Outcome.COMPLETED:
        return "done_and_passed" if result.passed else "done_and_failed"
    return "gave_up" if result.reported else "never_stopped"
