"""How one run's score differs from another's, on the tasks and attempts that both scored."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from msgspec import Struct

from aos_operator.scoring.intervals import Bootstrap
from aos_operator.scoring.pairs import Group, Pair, change, isolated_credit, points, rounded, stream_credit
from aos_operator.scoring.results import as_listed
from aos_operator.scoring.summary import TaskResult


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


def difference(a: Group, b: Group, seed: int) -> Difference | None:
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
        by_task[pair.task].append(change(pair))
    changes = sorted((rounded(100 * fmean(it)), task) for task, it in by_task.items())
    sound = {pair[:3] for pair in pairs if not any(side.grader_error for side in pair.sides)}
    places = [Pair(*place, None, None) for place in first.keys() | second.keys()]
    bootstrap = Bootstrap(pairs, seed, is_stream=bool(a.policy))
    interval = as_listed(bootstrap.interval(change, least=-100))
    passing = points(pairs, lambda it: (stream_credit(it) == 1) - (isolated_credit(it) == 1))
    return Difference(
        a=rounded(points(pairs, isolated_credit)),
        b=rounded(points(pairs, stream_credit)),
        difference=rounded(points(pairs, change)),
        interval=interval,
        note=None if interval else bootstrap.note or "no interval, since the difference did not vary",
        pass_rate_difference=rounded(passing),
        pairs=len(pairs),
        unpaired=len(places) - len(pairs),
        grader_errors=len(pairs) - len(sound),
        doubtful_percent=rounded(points(places, lambda it: it[:3] not in sound)),
        tasks={task: moved for moved, task in changes if moved},
    )


def _own_results(group: Group) -> Mapping[tuple[str, str, int], TaskResult]:
    own = {
        (it.workload, it.task, it.attempt): it.stream if group.policy else it.isolated
        for it in group.included
    }
    return {place: result for place, result in own.items() if result}
