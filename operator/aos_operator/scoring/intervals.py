"""95% intervals, from a seeded bootstrap of whatever was drawn independently.

The tasks of one stream rise and fall together, so whole workloads are resampled or, with too few of them,
each workload's streams. Tasks that ran alone are resampled as tasks.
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
# More units than this are dealt into this many blocks, which are as independent as they are.
_MOST_UNITS = 250
_Z = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


class Basis(StrEnum):
    WORKLOADS = "workloads"
    STREAMS = "streams"
    TASKS = "tasks"


TOO_LITTLE_DATA = {
    True: f"too little data for an interval: it takes {MIN_DEGREES_OF_FREEDOM + 1} workloads in a tier,"
    f" or {MIN_DEGREES_OF_FREEDOM} streams beyond the first of each, with every workload run at least twice",
    False: f"too little data for an interval: it takes {MIN_DEGREES_OF_FREEDOM + 1} tasks",
}

# A pair's stratum, and its unit within that. Only a stratum's own units replace each other.
_PLACES: dict[Basis, Callable[[Pair], tuple[Hashable, Hashable]]] = {
    Basis.WORKLOADS: lambda pair: ("", pair.workload),
    Basis.STREAMS: lambda pair: (pair.workload, pair.attempt),
    Basis.TASKS: lambda pair: ("", pair.task),
}


class Bootstrap:
    """Every figure of one row is taken over the same draws."""

    def __init__(self, pairs: Sequence[Pair], seed: int, *, is_stream: bool) -> None:
        self._pairs = sorted(pairs, key=lambda pair: pair[:3])
        self._weights = np.array(pair_weights(self._pairs))
        self._seed = seed % 2**32
        self.basis: Basis | None = None
        for basis in (Basis.WORKLOADS, Basis.STREAMS) if is_stream else (Basis.TASKS,):
            self._units, self._sizes = _units(self._pairs, basis)
            self._freedom = sum(self._sizes) - len(self._sizes)
            if self._freedom >= MIN_DEGREES_OF_FREEDOM and min(self._sizes) > 1:
                self.basis = basis
                break
        self.note = None if self.basis else TOO_LITTLE_DATA[is_stream]

    def interval(self, value: Value, *, alone: Value | None = None, least: float = 0) -> Interval | None:
        """In points. `alone` is the part of the value that comes from isolated trials.

        None also if the data do not vary, since a width of 0 would claim a certainty that they cannot give.
        """
        if self.basis is None:
            return None
        random = np.random.RandomState(self._seed)  # it draws the same in every numpy version
        values = np.array([value(pair) for pair in self._pairs])
        sums, masses = (
            np.bincount(self._units, self._weights * values),
            np.bincount(self._units, self._weights),
        )
        errors, first = np.zeros(DRAWS), 0
        for size in self._sizes:
            own, drawn = slice(first, first + size), first + random.randint(size, size=(DRAWS, size))
            means = sums[drawn].sum(axis=1) / masses[drawn].sum(axis=1)
            # A resample of n units varies less than new data would, by this factor.
            errors += (means * masses[own].sum() - sums[own].sum()) * (size / (size - 1)) ** 0.5
            first += size
        if alone and self.basis is not Basis.TASKS:
            errors += random.normal(size=DRAWS) * self._shared_variance(alone) ** 0.5
        low, high = np.quantile(errors, [0.025, 0.975]) * _student(self._freedom) / _Z
        if high - low < 1e-9:
            return None
        return max(100 * float(sums.sum() + low), least), min(100 * float(sums.sum() + high), 100)

    def _shared_variance(self, alone: Value) -> float:
        """One isolated trial serves every workload that has its task, so its luck does not average out."""
        uses: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
        results: defaultdict[str, dict[int, float]] = defaultdict(dict)
        for pair, weight in zip(self._pairs, self._weights.tolist(), strict=True):
            uses[pair.task, pair.attempt].append(weight)
            results[pair.task][pair.attempt] = alone(pair)
        shared = {key: sum(it) ** 2 - sum(w * w for w in it) for key, it in uses.items() if len(it) > 1}
        everything: Floats = np.array([it for attempts in results.values() for it in attempts.values()])
        # With one attempt, luck cannot be told from the task's difficulty, so both count.
        overall = float(everything.var(ddof=1)) if len(everything) > 1 else 0.0
        spread = {
            task: variance(results[task].values()) if len(results[task]) > 1 else overall
            for task in {task for task, _ in shared}
        }
        return sum(overlap * spread[task] for (task, _), overlap in shared.items())


def _units(pairs: Sequence[Pair], basis: Basis) -> tuple[list[int], list[int]]:
    """Each pair's unit, and how many units each stratum has. A stratum's units are numbered in a row."""
    places = list(map(_PLACES[basis], pairs))
    strata: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    for stratum, unit in places:
        strata[stratum].setdefault(unit, len(strata[stratum]) % _MOST_UNITS)
    sizes = [min(len(units), _MOST_UNITS) for units in strata.values()]
    firsts = dict(zip(strata, np.cumsum([0, *sizes]).tolist(), strict=False))
    return [firsts[stratum] + strata[stratum][unit] for stratum, unit in places], sizes


def _student(freedom: int) -> float:
    """The 97.5th percentile of Student's t, by Fisher's expansion. From 4 degrees on it is within 0.1%."""
    terms = ((_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96)
    third = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    fourth = (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160
    return _Z + sum(term / freedom**power for power, term in enumerate((*terms, third, fourth), start=1))
