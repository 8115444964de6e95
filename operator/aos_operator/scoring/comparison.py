"""How one run's score differs from another's, on the tasks and attempts that both scored."""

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
    model: float | None
    harness: float | None


def compute_spread(figures: Iterable[tuple[str, str, float]]) -> Spread:
    """Of (model, harness, figure). Each is the range with the other held fixed, averaged over the other."""
    repeats = defaultdict(list)
    for model, harness, value in figures:
        repeats[model, harness].append(value)
    cells = {cell: fmean(values) for cell, values in repeats.items()}
    return Spread(_mean_range(cells, held=1), _mean_range(cells, held=0))


def _mean_range(cells: Mapping[tuple[str, str], float], held: int) -> float | None:
    lines = defaultdict(list)
    for cell, value in cells.items():
        lines[cell[held]].append(value)
    ranges = [max(it) - min(it) for it in lines.values() if len(it) > 1]
    return rounded(fmean(ranges)) if ranges else None


class Difference(Struct, frozen=True, rename="camel"):
    a: float
    b: float
    difference: float  # b minus a
    interval: list[float] | None
    note: str | None  # why there is no interval
    pass_rate_difference: float
    pairs: int
    unpaired: int  # scored in only one run, or lost in either
    grader_errors: int  # pairs with one in either run, which count as 0
    doubtful_percent: float  # the share of the score that rests on those or on unpaired results
    tasks: dict[str, float]  # those whose mean changed, in points, from the greatest drop


def compute_difference(a: Group, b: Group, seed: int) -> Difference | None:
    """Of two rows of streams, or two of tasks alone. None if they share nothing."""
    first, second = _own_results(a), _own_results(b)
    # A Pair's two sides here are the two runs.
    pairs = [
        Pair(*place, first[place], second[place])
        for place in first
        if place in second and first[place].credit is not None and second[place].credit is not None
    ]
    if not pairs:
        return None
    by_task = defaultdict(list)
    for pair in pairs:
        by_task[pair.task].append(credit_change(pair))
    changes = sorted((rounded(100 * fmean(it)), task) for task, it in by_task.items())
    sound = {pair[:3] for pair in pairs if not any(side.grader_error for side in pair.sides)}
    places = [Pair(*place, None, None) for place in first.keys() | second.keys()]
    bootstrap = Bootstrap(pairs, seed, is_stream=bool(a.policy))
    interval = round_interval(bootstrap.interval(credit_change, least=-100))
    passing = mean_points(pairs, lambda it: (stream_credit(it) == 1) - (isolated_credit(it) == 1))
    return Difference(
        a=rounded(mean_points(pairs, isolated_credit)),
        b=rounded(mean_points(pairs, stream_credit)),
        difference=rounded(mean_points(pairs, credit_change)),
        interval=interval,
        note=None if interval else bootstrap.note or "no interval, since the difference did not vary",
        pass_rate_difference=rounded(passing),
        pairs=len(pairs),
        unpaired=len(places) - len(pairs),
        grader_errors=len(pairs) - len(sound),
        doubtful_percent=rounded(mean_points(places, lambda it: it[:3] not in sound)),
        tasks={task: moved for moved, task in changes if moved},
    )


def _own_results(group: Group) -> Mapping[tuple[str, str, int], TaskResult]:
    own = {
        (it.workload, it.task, it.attempt): it.stream if group.policy else it.isolated
        for it in group.included
    }
    return {place: result for place, result in own.items() if result}
