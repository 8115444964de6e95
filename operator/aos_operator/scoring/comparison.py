"""Compares runs' scores, for `aosctl compare` and leaderboards."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from aos_operator.scoring.intervals import Bootstrap
from aos_operator.scoring.pairs import (
    Group,
    Pair,
    credit,
    credit_change,
    isolated_credit,
    mean_points,
    rounded,
    stream_credit,
)
from aos_operator.scoring.results import round_interval
from aos_operator.scoring.summary import TaskResult

# The trials that finish first are not a fair sample, so an unfinished run has no intervals.
UNFINISHED = "no interval until every trial has finished"

_Key = tuple[str, str, int]  # a pair's workload, task and attempt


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


class Estimate(Struct, frozen=True):
    """A figure of B minus the same figure of A, in points, over the tasks and attempts that both scored."""

    a: float
    b: float
    difference: float
    interval: list[float] | None
    note: str | None  # why there is no interval, worded to follow "there is"
    pairs: int


def estimate_difference(
    matched: Sequence[tuple[Group, Group]], seed: int | None, *, of_delta: bool = False
) -> Estimate | None:
    """Compares the scores, or the deltas, of A's and B's groups. Returns None if they share no result.

    Several tiers or policies are averaged. A task's results under several policies share their release
    times and their isolated trial, so they count as one observation. `seed` is None for unfinished runs.
    """
    found: defaultdict[_Key, list[tuple[_Figure, _Figure]]] = defaultdict(list)
    for a, b in matched:
        first, second = _figures(a, of_delta=of_delta), _figures(b, of_delta=of_delta)
        for key in sorted(first.keys() & second.keys()):
            found[key].append((first[key], second[key]))
    if not found:
        return None
    of_any = _pairs_by_key(a for a, _ in matched)
    pairs = [of_any[key] for key in found]
    of_a, of_b = ({key: fmean(it[side].value for it in own) for key, own in found.items()} for side in (0, 1))

    def change(pair: Pair) -> float:
        return of_b[pair.key] - of_a[pair.key]

    def half_isolated_change(pair: Pair) -> float:
        one, other = found[pair.key][0]
        return (other.isolated - one.isolated) / 2

    interval, note = None, UNFINISHED
    if seed is not None:
        groups = [it for two in matched for it in two]
        is_stream, cycles = any(it.policy for it in groups), [it.cycle for it in groups]
        bootstrap = Bootstrap(pairs, seed, is_stream=is_stream, cycles=cycles)
        if of_delta:
            # Two deltas can be 200 points apart, but an interval ends at 100, so halves are resampled.
            half = bootstrap.interval(
                lambda it: change(it) / 2, isolated_part=half_isolated_change, lower_bound=-100
            )
            interval = round_interval((2 * half[0], 2 * half[1]) if half else None)
        else:
            interval = round_interval(bootstrap.interval(change, lower_bound=-100))
        note = bootstrap.note or "no interval, since the difference did not vary"
    return Estimate(
        a=rounded(mean_points(pairs, lambda it: of_a[it.key])),
        b=rounded(mean_points(pairs, lambda it: of_b[it.key])),
        difference=rounded(mean_points(pairs, change)),
        interval=interval,
        note=None if interval else note,
        pairs=sum(map(len, found.values())),
    )


class _Figure(NamedTuple):
    value: float
    isolated: float = 0  # the reward alone, if the value is a delta


def _figures(group: Group, *, of_delta: bool) -> dict[_Key, _Figure]:
    if not of_delta:
        results = _results_by_key(group)
        return {key: _Figure(credit(it)) for key, it in results.items() if it.credit is not None}
    pairs = group.scored if group.has_isolated and group.has_stream else []
    return {it.key: _Figure(credit_change(it), isolated_credit(it)) for it in pairs}


class Difference(Estimate, frozen=True, rename="camel"):
    """The difference of two scores, with what a regression check needs to know about it."""

    pass_rate_difference: float | None  # None between replays
    unpaired: int  # scored in only one run, or lost in either
    grader_errors: int  # pairs with a grader error, which counts as 0, in either run
    doubtful_percent: float  # the share of the score that rests on grader errors or unpaired results
    tasks: dict[str, float]  # the change in points of each task that changed, largest drop first


def compute_difference(a: Group, b: Group, seed: int | None) -> Difference | None:
    """Compares two stream groups or two isolated groups. Returns None if they share no scored result."""
    if (estimate := estimate_difference([(a, b)], seed)) is None:
        return None
    first, second, of_any = _results_by_key(a), _results_by_key(b), _pairs_by_key([b, a])
    # To reuse the scoring functions, run A takes each Pair's isolated side and run B its stream side.
    pairs = [
        of_any[key]._replace(isolated=first[key], stream=second[key])
        for key in first
        if key in second and first[key].credit is not None and second[key].credit is not None
    ]
    by_task = defaultdict(list)
    for pair in pairs:
        by_task[pair.task].append(credit_change(pair))
    changes = sorted((rounded(100 * fmean(it)), task) for task, it in by_task.items())
    without_error = {pair.key for pair in pairs if not any(side.grader_error for side in pair.sides)}
    all_pairs = [of_any[key] for key in first.keys() | second.keys()]
    pass_rate_change = mean_points(pairs, lambda it: (stream_credit(it) == 1) - (isolated_credit(it) == 1))
    return Difference(
        **asdict(estimate),
        pass_rate_difference=None if a.is_replay else rounded(pass_rate_change),
        unpaired=len(all_pairs) - len(pairs),
        grader_errors=len(pairs) - len(without_error),
        doubtful_percent=rounded(mean_points(all_pairs, lambda it: it.key not in without_error)),
        tasks={task: change for change, task in changes if change},
    )


def _pairs_by_key(groups: Iterable[Group]) -> Mapping[_Key, Pair]:
    return {pair.key: pair for group in groups for pair in group.included}


def _results_by_key(group: Group) -> Mapping[_Key, TaskResult]:
    """Returns the group's stream results, or else its isolated ones, by (workload, task, attempt)."""
    results = {
        (it.workload, it.task, it.attempt): it.stream if group.policy else it.isolated
        for it in group.included
    }
    return {key: result for key, result in results.items() if result}
