"""Computes 95% confidence intervals with a seeded bootstrap.

Only independent units may be resampled, and the tasks of one stream affect each other. So the unit is a
whole workload or, if there are too few of those, a whole stream. In a run without streams it is a task.
A simulation's streams replay the same few recorded trials, so there the unit is the recorded attempt.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import StrEnum
from statistics import NormalDist, variance
from typing import NamedTuple

import numpy as np

from aos_operator.scoring.pairs import Pair, Value, pair_weights
from aos_operator.scoring.replay import Floats

DRAWS = 2000
MIN_DEGREES_OF_FREEDOM = 4
# To bound the work, more units are grouped into this many blocks. Blocks stay independent of each other.
_MAX_UNITS = 250
_Z = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


class Basis(StrEnum):
    """The unit that is resampled."""

    WORKLOADS = "workloads"
    STREAMS = "streams"
    TASKS = "tasks"
    PROFILES = "profiles"  # in a simulation: all the streams that replay one attempt's profiles


# The note for a missing interval, by whether the row has streams.
TOO_LITTLE_DATA = {
    True: f"too little data for an interval: it takes {MIN_DEGREES_OF_FREEDOM + 1} workloads in a tier,"
    f" or {MIN_DEGREES_OF_FREEDOM} streams beyond the first of each, with every workload run at least twice",
    False: f"too little data for an interval: it takes {MIN_DEGREES_OF_FREEDOM + 1} tasks",
}
TOO_FEW_PROFILES = (
    f"too little data for an interval: it takes {MIN_DEGREES_OF_FREEDOM + 1} simulated attempts, and as many"
    " real attempts of each task if the profiles come from a run"
)

# Gives a pair's stratum, and its unit within that stratum. Each stratum is resampled separately.
_STRATUM_AND_UNIT: dict[Basis, Callable[[Pair], tuple[Hashable, Hashable]]] = {
    Basis.WORKLOADS: lambda pair: ("", pair.workload),
    Basis.STREAMS: lambda pair: (pair.workload, pair.attempt),
    Basis.TASKS: lambda pair: ("", pair.task_alone),
}


class _Units(NamedTuple):
    """One way of dividing pairs into independent units. A stratum's units are consecutive."""

    of_pairs: list[int]  # each pair's unit number
    sizes: list[int]  # each stratum's number of units

    @property
    def are_enough(self) -> bool:
        return sum(self.sizes) - len(self.sizes) >= MIN_DEGREES_OF_FREEDOM and min(self.sizes) > 1


class Bootstrap:
    """Resamples one row's pairs. All of the row's intervals use the same draws.

    `cycles` has the `Group.cycle` of each run that the pairs come from. `basis` is None if there is too
    little data, and `note` then says so.
    """

    def __init__(
        self, pairs: Sequence[Pair], seed: int, *, is_stream: bool, cycles: Iterable[int | None] = ()
    ) -> None:
        self._pairs = sorted(pairs, key=lambda pair: pair.key)
        self._weights = np.array(pair_weights(self._pairs))
        self._seed = seed % 2**32
        lengths = sorted({it for it in cycles if it and is_stream})
        self.basis, self._divisions = (
            _divide_simulated(self._pairs, lengths) if lengths else _divide(self._pairs, is_stream=is_stream)
        )
        self.note = None if self.basis else TOO_FEW_PROFILES if lengths else TOO_LITTLE_DATA[is_stream]

    def interval(
        self, value: Value, *, isolated_part: Value | None = None, lower_bound: float = 0
    ) -> Interval | None:
        """Returns the interval of the mean of `value`, in points.

        `isolated_part` is the part of the value that comes from isolated trials. The result is None if
        there is too little data, or if the data do not vary, since a width of 0 would claim false
        certainty.
        """
        if self.basis is None:
            return None
        random = np.random.RandomState(self._seed)  # unlike Generator, stable across numpy versions
        values = np.array([value(pair) for pair in self._pairs])
        weighted = self._weights * values
        strata = [it for units in self._divisions for it in self._resample(units, weighted, random)]
        errors = np.sum([errors for errors, _ in strata], axis=0)
        if isolated_part and self.basis in (Basis.WORKLOADS, Basis.STREAMS):
            shared = shared_variance(self._pairs, self._weights.tolist(), isolated_part)
            errors += random.normal(size=DRAWS) * shared**0.5
        freedom = pooled_freedom([it.var() for it, _ in strata], [size - 1 for _, size in strata])
        low, high = np.quantile(errors, [0.025, 0.975]) * t_quantile(freedom) / _Z
        if high - low < 1e-9:
            return None
        mean = weighted.sum()
        return max(100 * float(mean + low), lower_bound), min(100 * float(mean + high), 100)

    def _resample(
        self, units: _Units, weighted: Floats, random: np.random.RandomState
    ) -> Iterator[tuple[Floats, int]]:
        """Yields each stratum's errors, one for each draw, and its size."""
        sums, weights = np.bincount(units.of_pairs, weighted), np.bincount(units.of_pairs, self._weights)
        first = 0
        for size in units.sizes:
            stratum, drawn = slice(first, first + size), first + random.randint(size, size=(DRAWS, size))
            means = sums[drawn].sum(axis=1) / weights[drawn].sum(axis=1)
            # A resample of n units varies less than new data would, by this factor.
            yield (means * weights[stratum].sum() - sums[stratum].sum()) * (size / (size - 1)) ** 0.5, size
            first += size


def shared_variance(pairs: Sequence[Pair], weights: Sequence[float], isolated_part: Value) -> float:
    """Returns the variance that resampling misses because workloads share isolated trials.

    One isolated trial serves every workload that has its task, so its luck does not average out.
    """
    # A conversation's repeats in one workload are resampled together, so they are one use.
    uses: defaultdict[tuple[str, int], defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    results: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for pair, weight in zip(pairs, weights, strict=True):
        uses[pair.task_alone, pair.attempt][pair.workload] += weight
        results[pair.task_alone][pair.attempt] = isolated_part(pair)
    shared = {
        key: sum(it.values()) ** 2 - sum(w * w for w in it.values())
        for key, it in uses.items()
        if len(it) > 1
    }
    all_values: Floats = np.array([it for attempts in results.values() for it in attempts.values()])
    # With one attempt, luck cannot be told from the task's difficulty, so all variation counts.
    overall = float(all_values.var(ddof=1)) if len(all_values) > 1 else 0.0
    task_variance = {
        task: variance(results[task].values()) if len(results[task]) > 1 else overall
        for task in {task for task, _ in shared}
    }
    return sum(overlap * task_variance[task] for (task, _), overlap in shared.items())


def pooled_freedom(variances: Sequence[float], freedoms: Sequence[float]) -> float:
    """Returns the degrees of freedom of a sum of variances, by Welch's formula of 1947.

    A stratum that hardly varies tells nothing about one that does, so it adds few degrees of freedom.
    """
    squares = sum(it**2 / (freedom + 2) for it, freedom in zip(variances, freedoms, strict=True))
    return min(sum(variances) ** 2 / squares - 2, sum(freedoms)) if squares > 1e-36 else sum(freedoms)


def _divide(pairs: Sequence[Pair], *, is_stream: bool) -> tuple[Basis | None, list[_Units]]:
    for basis in (Basis.WORKLOADS, Basis.STREAMS) if is_stream else (Basis.TASKS,):
        if (units := _assign_units(map(_STRATUM_AND_UNIT[basis], pairs))).are_enough:
            return basis, [units]
    return None, []


def _divide_simulated(pairs: Sequence[Pair], cycles: Sequence[int]) -> tuple[Basis | None, list[_Units]]:
    """Divides simulated streams, whose profiles repeat after a cycle of attempts and in every workload.

    The errors of all the returned divisions add up.
    """
    workloads = _assign_units(map(_STRATUM_AND_UNIT[Basis.WORKLOADS], pairs))
    shares_tasks = len({(it.workload, it.task) for it in pairs}) > len({it.task for it in pairs})
    if workloads.are_enough and not shares_tasks:
        return Basis.WORKLOADS, [workloads]
    replays = [_assign_units(("", it.attempt % cycle) for it in pairs) for cycle in cycles]
    if not all(it.are_enough for it in replays):
        return None, []
    return Basis.PROFILES, replays + [workloads] * workloads.are_enough


def _assign_units(strata_and_units: Iterable[tuple[Hashable, Hashable]]) -> _Units:
    keys = list(strata_and_units)
    strata: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    for stratum, unit in keys:
        strata[stratum].setdefault(unit, len(strata[stratum]) % _MAX_UNITS)
    sizes = [min(len(units), _MAX_UNITS) for units in strata.values()]
    offsets = dict(zip(strata, np.cumsum([0, *sizes]).tolist(), strict=False))
    return _Units([offsets[stratum] + strata[stratum][unit] for stratum, unit in keys], sizes)


def t_quantile(degrees_of_freedom: float) -> float:
    """Approximates the 97.5th percentile of Student's t by Fisher's expansion.

    The error is under 0.1% from 4 degrees of freedom and 1% from 2. The last term makes it exact at 1.
    """
    terms = ((_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96)
    third = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    fourth = (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160
    rest = math.tan(0.475 * math.pi) - _Z - sum((*terms, third, fourth))
    return _Z + sum(
        term / degrees_of_freedom**power for power, term in enumerate((*terms, third, fourth, rest), start=1)
    )
