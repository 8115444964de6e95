"""Computes 95% confidence intervals with a seeded bootstrap.

Only independent units may be resampled, and the tasks of one stream affect each other. So the unit is a
whole workload or, if there are too few of those, a whole stream. In a run without streams it is a task.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from enum import StrEnum
from statistics import NormalDist, variance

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


# The note for a missing interval, by whether the row has streams.
TOO_LITTLE_DATA = {
    True: f"too little data for an interval: it takes {MIN_DEGREES_OF_FREEDOM + 1} workloads in a tier,"
    f" or {MIN_DEGREES_OF_FREEDOM} streams beyond the first of each, with every workload run at least twice",
    False: f"too little data for an interval: it takes {MIN_DEGREES_OF_FREEDOM + 1} tasks",
}

# Gives a pair's stratum, and its unit within that stratum. Each stratum is resampled separately.
_STRATUM_AND_UNIT: dict[Basis, Callable[[Pair], tuple[Hashable, Hashable]]] = {
    Basis.WORKLOADS: lambda pair: ("", pair.workload),
    Basis.STREAMS: lambda pair: (pair.workload, pair.attempt),
    Basis.TASKS: lambda pair: ("", pair.task),
}


class Bootstrap:
    """Resamples one row's pairs. All of the row's intervals use the same draws.

    `basis` is None if there is too little data, and `note` then says so.
    """

    def __init__(self, pairs: Sequence[Pair], seed: int, *, is_stream: bool) -> None:
        self._pairs = sorted(pairs, key=lambda pair: pair.key)
        self._weights = np.array(pair_weights(self._pairs))
        self._seed = seed % 2**32
        self.basis: Basis | None = None
        for basis in (Basis.WORKLOADS, Basis.STREAMS) if is_stream else (Basis.TASKS,):
            self._units, self._sizes = _assign_units(self._pairs, basis)
            self._degrees_of_freedom = sum(self._sizes) - len(self._sizes)
            if self._degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM and min(self._sizes) > 1:
                self.basis = basis
                break
        self.note = None if self.basis else TOO_LITTLE_DATA[is_stream]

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
        sums, unit_weights = (
            np.bincount(self._units, self._weights * values),
            np.bincount(self._units, self._weights),
        )
        errors, first = np.zeros(DRAWS), 0
        for size in self._sizes:
            stratum, drawn = slice(first, first + size), first + random.randint(size, size=(DRAWS, size))
            means = sums[drawn].sum(axis=1) / unit_weights[drawn].sum(axis=1)
            # A resample of n units varies less than new data would, by this factor.
            errors += (means * unit_weights[stratum].sum() - sums[stratum].sum()) * (size / (size - 1)) ** 0.5
            first += size
        if isolated_part and self.basis is not Basis.TASKS:
            errors += random.normal(size=DRAWS) * self._shared_variance(isolated_part) ** 0.5
        low, high = np.quantile(errors, [0.025, 0.975]) * _t_quantile(self._degrees_of_freedom) / _Z
        if high - low < 1e-9:
            return None
        return max(100 * float(sums.sum() + low), lower_bound), min(100 * float(sums.sum() + high), 100)

    def _shared_variance(self, isolated_part: Value) -> float:
        """Returns the variance that resampling misses because workloads share isolated trials.

        One isolated trial serves every workload that has its task, so its luck does not average out.
        """
        uses: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
        results: defaultdict[str, dict[int, float]] = defaultdict(dict)
        for pair, weight in zip(self._pairs, self._weights.tolist(), strict=True):
            uses[pair.task, pair.attempt].append(weight)
            results[pair.task][pair.attempt] = isolated_part(pair)
        shared = {key: sum(it) ** 2 - sum(w * w for w in it) for key, it in uses.items() if len(it) > 1}
        all_values: Floats = np.array([it for attempts in results.values() for it in attempts.values()])
        # With one attempt, luck cannot be told from the task's difficulty, so all variation counts.
        overall = float(all_values.var(ddof=1)) if len(all_values) > 1 else 0.0
        task_variance = {
            task: variance(results[task].values()) if len(results[task]) > 1 else overall
            for task in {task for task, _ in shared}
        }
        return sum(overlap * task_variance[task] for (task, _), overlap in shared.items())


def _assign_units(pairs: Sequence[Pair], basis: Basis) -> tuple[list[int], list[int]]:
    """Returns each pair's unit number, and each stratum's size. A stratum's units are consecutive."""
    keys = list(map(_STRATUM_AND_UNIT[basis], pairs))
    strata: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    for stratum, unit in keys:
        strata[stratum].setdefault(unit, len(strata[stratum]) % _MAX_UNITS)
    sizes = [min(len(units), _MAX_UNITS) for units in strata.values()]
    offsets = dict(zip(strata, np.cumsum([0, *sizes]).tolist(), strict=False))
    return [offsets[stratum] + strata[stratum][unit] for stratum, unit in keys], sizes


def _t_quantile(degrees_of_freedom: int) -> float:
    """Approximates the 97.5th percentile of Student's t by Fisher's expansion.

    The error is under 0.1% from 4 degrees of freedom.
    """
    terms = ((_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96)
    third = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    fourth = (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160
    return _Z + sum(
        term / degrees_of_freedom**power for power, term in enumerate((*terms, third, fourth), start=1)
    )
