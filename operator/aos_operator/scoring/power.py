"""Predicts from a pilot how often a larger study's interval would exclude 0.

The model follows `intervals.Bootstrap`. A *unit* is a workload or, in a row without streams, a task. Attempts
average out the noise within a unit. Once the interval resamples units, their real differences stay in it
however many attempts there are.

A pilot only estimates these variances. So the power is averaged over all that the pilot leaves plausible,
which asks for more attempts after a small pilot, and keeps the promise on average over pilots of any size.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean, harmonic_mean
from typing import NamedTuple

import numpy as np

from aos_operator.scoring.intervals import MIN_DEGREES_OF_FREEDOM, pooled_freedom, shared_variance, t_quantile
from aos_operator.scoring.pairs import (
    Pair,
    Value,
    credit_change,
    isolated_credit,
    pair_weights,
    stream_credit,
)
from aos_operator.scoring.replay import Floats

POWER = 0.8
# A variance from fewer degrees of freedom than this could be a thousand times too small.
MIN_PILOT_FREEDOM = 2
MIN_RESAMPLED_UNITS = MIN_DEGREES_OF_FREEDOM + 1
MAX_COUNT = 1_000_000  # where the search for attempts or units gives up
_DRAWS = 4000
_TAILS = (0.025, 0.975)
_NEGLIGIBLE = 1e-12
_Z_SCORES = np.linspace(-6, 6, 1201)
_NORMAL_CDF = np.array([NormalDist().cdf(it) for it in _Z_SCORES])


class Change(NamedTuple):
    """One task's share of the figure in one attempt: of a delta, or of the difference between two runs."""

    workload: str
    task: str
    attempt: int
    value: float
    isolated: float  # the part that comes from isolated trials, which workloads share, if it is a delta
    in_stream: float  # the reward that it would lose if its whole stream were lost


def deltas(pairs: Sequence[Pair]) -> list[Change]:
    return [Change(*it.key, credit_change(it), isolated_credit(it), stream_credit(it)) for it in pairs]


def differences(runs: Sequence[Sequence[Pair]], value: Value) -> list[Change]:
    """Returns the second run's value minus the first's, for each task and attempt that both scored."""
    a, b = runs
    first = {it.key: it for it in a}
    return [
        Change(
            *one.key,
            value(other) - value(one),
            isolated_credit(other) - isolated_credit(one) if value is credit_change else 0.0,
            max(stream_credit(one), stream_credit(other)),
        )
        for other in b
        if (one := first.get(other.key))
    ]


class Noise(NamedTuple):
    """How a pilot's changes in reward varied. The variances are of one unit's mean, on a scale of 0 to 1."""

    is_stream: bool
    units: int
    attempts: float  # of each unit, as a harmonic mean
    repeats: int  # how many attempts the units had beyond the first of each
    within: float  # from one attempt to the next
    within_freedom: float
    between: float  # of the units' means over their attempts
    shared: float  # the covariance of two workloads in one attempt, from the isolated trials that they share
    shared_freedom: float
    shared_once: float  # what an interval takes that to be in a run of one attempt

    @property
    def shows_attempts(self) -> bool:
        """Whether the pilot says how attempts differ."""
        return self.repeats >= MIN_PILOT_FREEDOM and self.within > _NEGLIGIBLE

    @property
    def shows_units(self) -> bool:
        """Whether the pilot says how units differ."""
        return self.units > MIN_PILOT_FREEDOM and (self.shows_attempts or self.between > _NEGLIGIBLE)


def measure_noise(changes: Sequence[Change], *, is_stream: bool) -> Noise:
    units = _values_by_unit(changes, is_stream=is_stream)
    repeated = [it for it in units if len(it) > 1]
    variances, freedoms = [float(it.var(ddof=1)) for it in repeated], [len(it) - 1 for it in repeated]
    attempts = harmonic_mean([len(it) for it in units])

    def covariance(chosen: Sequence[Change]) -> float:
        pairs, isolated = _as_pairs(chosen), {(it.task, it.attempt): it.isolated for it in chosen}
        variance = shared_variance(pairs, pair_weights(pairs), lambda it: isolated[it.task, it.attempt])
        return variance * len(units) / max(len(units) - 1, 1)

    first = min(it.attempt for it in changes)
    uses = Counter(task for _, task in {(it.workload, it.task) for it in changes})
    shared_tasks = [task for task, count in uses.items() if count > 1]
    return Noise(
        is_stream=is_stream,
        units=len(units),
        attempts=attempts,
        repeats=sum(freedoms),
        within=fmean(variances) if repeated else 0.0,
        within_freedom=max(pooled_freedom(variances, freedoms), MIN_PILOT_FREEDOM),
        between=float(np.var([it.mean() for it in units], ddof=1)) if len(units) > 1 else 0.0,
        shared=covariance(changes) * attempts,
        shared_freedom=max(len(shared_tasks) * (attempts - 1), MIN_PILOT_FREEDOM),
        shared_once=covariance([it for it in changes if it.attempt == first]),
    )


def with_collapses(noise: Noise, chance: float, loss: float) -> Noise:
    """Adds the noise of streams that lose `loss` with the given chance, which is taken as known."""
    added = chance * (1 - chance) * loss**2
    return noise._replace(
        within=noise.within + added,
        within_freedom=noise.within_freedom * (1 + added / noise.within) ** 2,
        between=noise.between + added / noise.attempts,
    )


def _as_pairs(changes: Sequence[Change]) -> list[Pair]:
    return [Pair(it.workload, it.task, it.attempt, None, None) for it in changes]


def _values_by_unit(changes: Sequence[Change], *, is_stream: bool) -> list[Floats]:
    """Returns each unit's change in each attempt, centred, and scaled by the unit's weight in the row."""
    values: defaultdict[str, defaultdict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    shares: defaultdict[str, float] = defaultdict(float)
    mean = 0.0
    for change, weight in zip(changes, pair_weights(_as_pairs(changes)), strict=True):
        unit = change.workload if is_stream else change.task
        values[unit][change.attempt].append(change.value)
        shares[unit] += weight
        mean += weight * change.value
    return [
        (np.array([fmean(it) for it in by_attempt.values()]) - mean) * shares[unit] * len(values)
        for unit, by_attempt in values.items()
    ]


class Need(NamedTuple):
    """How many attempts, or units, a study needs. None means that no number is enough."""

    number: int | None
    power: float  # with that number, or else the most that is within reach
    low: int | None  # `low` to `high` is a 95% range for what it would need if the variances were known
    high: int | None


class Forecast:
    """The power of studies like a pilot, to detect a true change of `points`.

    The planned run has `units` units, the pilot's among them, and the change is their mean. Units that a
    study adds are drawn at random, and have that change only on average.
    """

    def __init__(self, noise: Noise, units: int, points: float) -> None:
        self._noise, self._units, self._change = noise, units, points / 100
        random = np.random.RandomState(0)  # unlike Generator, stable across numpy versions

        def plausible_factors(freedom: float) -> Floats:
            return freedom / random.chisquare(freedom, _DRAWS)

        others = max(noise.units - 1, 1)
        between = noise.between * plausible_factors(others)
        # Each array has one value for each plausible truth. `own` is the part of a unit's variance between
        # attempts that it shares with no other, and `spread` is the variance of the units' true means.
        if noise.shows_attempts:
            # What counts is the variance of the tier's mean, which has these two parts.
            parts = [noise.within, noise.shared * (units - 1)]
            freedom = pooled_freedom(parts, [noise.within_freedom, noise.shared_freedom])
            factors = np.minimum(plausible_factors(freedom), max(1, 1 / noise.within))
            self._shared = noise.shared * factors
            self._own = max(noise.within - noise.shared, _NEGLIGIBLE) * factors
            self._spread = np.maximum(between - self._own / noise.attempts, 0)
        else:
            # With one attempt, noise cannot be told from real differences, and only their sum matters.
            self._shared = np.full(_DRAWS, noise.shared)
            self._own, self._spread = between + _NEGLIGIBLE, np.zeros(_DRAWS)
        # The sum of squares of the true means of the pilot's units, which the study inherits.
        reliability = self._spread / (self._spread + self._own / noise.attempts)
        doubt = reliability * self._own / noise.attempts
        seen = reliability * (noise.between * others) ** 0.5 + doubt**0.5 * random.normal(size=_DRAWS)
        self._squares = seen**2 + doubt * random.gamma((others - 1) / 2, 2, _DRAWS)

    def resamples(self, units: int) -> bool:
        """Whether the interval of a study with this many units resamples them, and not their attempts."""
        return not self._noise.is_stream or units >= MIN_RESAMPLED_UNITS

    def attempts_needed(self, units: int) -> Need:
        return _find_need(lambda attempts: self._powers(units, attempts), least=1)

    def units_needed(self, attempts: int) -> Need:
        return _find_need(lambda units: self._powers(units, attempts), max(self._units, MIN_RESAMPLED_UNITS))

    def floor(self) -> list[float]:
        """Returns the half-width in points that endless attempts leave: its median, and a 95% range."""
        variance, _, freedom = self._estimated_variance(self._units, MAX_COUNT**2)
        return [100 * float(it) for it in np.quantile(t_quantile(freedom) * variance**0.5, [0.5, *_TAILS])]

    def _powers(self, units: int, attempts: int) -> Floats:
        """Returns the power under each plausible truth, taking the interval's near end to be normal."""
        variance, its_variance, freedom = self._estimated_variance(units, attempts)
        if freedom < MIN_DEGREES_OF_FREEDOM:
            return np.zeros(_DRAWS)
        error = np.sqrt(variance / (1 + its_variance / (2 * variance) ** 2))  # the mean standard error
        of_mean = (self._own / units + self._shared) / attempts
        of_mean += self._spread * (units - self._units) / units**2
        t = t_quantile(freedom)
        z_scores = (self._change - t * error) / np.sqrt(of_mean + t**2 * (variance - error**2))
        return np.asarray(np.interp(z_scores, _Z_SCORES, _NORMAL_CDF))

    def _estimated_variance(self, units: int, attempts: int) -> tuple[Floats, Floats, int]:
        """Returns the mean, the variance and the degrees of freedom of the study's squared standard error."""
        noise, own = self._noise, self._own / attempts
        shared = (noise.shared_once if attempts == 1 else self._shared / attempts) * (units - 1) / units
        if not self.resamples(units):
            freedom, resampled = units * (attempts - 1), (own + self._shared / attempts) / units
            return resampled + shared, 2 * resampled**2 / max(freedom, 1), freedom
        known, added, of_added = noise.units - 1, units - noise.units, self._spread + own
        squares = self._squares + known * own + added * of_added
        its_variance = 2 * known * own**2 + 4 * own * self._squares + 2 * added * of_added**2
        divisor = units * max(units - 1, 1)
        return squares / divisor + shared, its_variance / divisor**2, units - 1


def _find_need(powers: Callable[[int], Floats], least: int) -> Need:
    def fewest(is_enough: Callable[[Floats], object]) -> int | None:
        counts = range(least, MAX_COUNT + 1)
        index = bisect_left(counts, True, key=lambda count: bool(is_enough(powers(count))))
        return counts[index] if index < len(counts) else None

    def enough_for(share: float) -> int | None:
        return fewest(lambda it: np.mean(it >= POWER) >= share)

    number = fewest(lambda it: it.mean() >= POWER)
    return Need(number, float(powers(number or MAX_COUNT).mean()), *map(enough_for, _TAILS))
