"""Compares runs' scores, for `aosctl compare` and leaderboards."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from aos_operator.scoring.intervals import Bootstrap
from aos_operator.scoring.pairs import (
    Group,
    Pair,
    credit_change,
    isolated_credit,
    mean_points,
    rounded,
    stream_credit,
)
from aos_operator.scoring.results import round_interval
from aos_operator.scoring.summary import TaskResult


class Spread(NamedTuple):
    """How much a figure varies across models, and across harnesses (agents)."""

    model: float | None
    harness: float | None


def compute_spread(figures: Iterable[tuple[str, str, float]]) -> Spread:
    """Computes the spread of a grid of (model, harness, figure).

    The spread due to the model is the figure's range with the harness held fixed, averaged over harnesses.
    The spread due to the harness is the reverse.
    """
    repeats = defaultdict(list)
    for model, harness, value in figures:
        repeats[model, harness].append(value)
    cells = {cell: fmean(values) for cell, values in repeats.items()}
    return Spread(_mean_range(cells, fixed_axis=1), _mean_range(cells, fixed_axis=0))


def _mean_range(cells: Mapping[tuple[str, str], float], fixed_axis: int) -> float | None:
    """Averages the ranges of the cells that share the value at `fixed_axis` of their key."""
    lines = defaultdict(list)
    for cell, value in cells.items():
        lines[cell[fixed_axis]].append(value)
    ranges = [max(it) - min(it) for it in lines.values() if len(it) > 1]
    return rounded(fmean(ranges)) if ranges else None


class Difference(Struct, frozen=True, rename="camel"):
    """Run B's score minus run A's, over the tasks and attempts that both runs scored."""

    a: float
    b: float
    difference: float  # b minus a
    interval: list[float] | None
    note: str | None  # why there is no interval
    pass_rate_difference: float
    pairs: int
    unpaired: int  # scored in only one run, or lost in either
    grader_errors: int  # pairs with a grader error, which counts as 0, in either run
    doubtful_percent: float  # the share of the score that rests on grader errors or unpaired results
    tasks: dict[str, float]  # the change in points of each task that changed, largest drop first


def compute_difference(a: Group, b: Group, seed: int) -> Difference | None:
    """Compares two stream groups or two isolated groups. Returns None if they share no scored result."""
    first, second = _results_by_key(a), _results_by_key(b)
    # To reuse the scoring functions, run A takes each Pair's isolated side and run B its stream side.
    pairs = [
        Pair(*key, first[key], second[key])
        for key in first
        if key in second and first[key].credit is not None and second[key].credit is not None
    ]
    if not pairs:
        return None
    by_task = defaultdict(list)
    for pair in pairs:
        by_task[pair.task].append(credit_change(pair))
    changes = sorted((rounded(100 * fmean(it)), task) for task, it in by_task.items())
    without_error = {pair.key for pair in pairs if not any(side.grader_error for side in pair.sides)}
    all_pairs = [Pair(*key, None, None) for key in first.keys() | second.keys()]
    bootstrap = Bootstrap(pairs, seed, is_stream=bool(a.policy))
    interval = round_interval(bootstrap.interval(credit_change, lower_bound=-100))
    pass_rate_change = mean_points(pairs, lambda it: (stream_credit(it) == 1) - (isolated_credit(it) == 1))
    return Difference(
        a=rounded(mean_points(pairs, isolated_credit)),
        b=rounded(mean_points(pairs, stream_credit)),
        difference=rounded(mean_points(pairs, credit_change)),
        interval=interval,
        note=None if interval else bootstrap.note or "no interval, since the difference did not vary",
        pass_rate_difference=rounded(pass_rate_change),
        pairs=len(pairs),
        unpaired=len(all_pairs) - len(pairs),
        grader_errors=len(pairs) - len(without_error),
        doubtful_percent=rounded(mean_points(all_pairs, lambda it: it.key not in without_error)),
        tasks={task: change for change, task in changes if change},
    )


def _results_by_key(group: Group) -> Mapping[tuple[str, str, int], TaskResult]:
    """Returns the group's stream results, or else its isolated ones, by (workload, task, attempt)."""
    results = {
        (it.workload, it.task, it.attempt): it.stream if group.policy else it.isolated
        for it in group.included
    }
    return {key: result for key, result in results.items() if result}
