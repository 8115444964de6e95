"""Seeded release times.

Only `Random.random` is promised to give the same numbers in every Python, so each distribution is drawn
by inverting its CDF.
"""

import json
import math
from collections.abc import Iterable
from itertools import accumulate
from random import Random
from statistics import NormalDist


def seeded_random(seed: int, *purpose: str | int) -> Random:
    """A generator of its own for each purpose, so that adding one draw never shifts another."""
    return Random(json.dumps([seed, *purpose]))


def standard_normal(random: Random) -> float:
    return NormalDist().inv_cdf(max(random.random(), math.ulp(0)))


def floored_normal(random: Random, mean: float, stddev: float) -> float:
    return max(0.0, mean + stddev * standard_normal(random))


def thinking_pause(seed: int, task: str, attempt: int, mean: float, stddev: float) -> float:
    return floored_normal(seeded_random(seed, "pause", task, attempt), mean, stddev)


def normal_times(count: int, mean: float, stddev: float, random: Random) -> list[float]:
    """The AOS-Bench process: the first task at once, then normal gaps floored at 0."""
    return _times(floored_normal(random, mean, stddev) for _ in range(count - 1))


def poisson_times(count: int, mean: float, random: Random) -> list[float]:
    return _times(-mean * math.log1p(-random.random()) for _ in range(count - 1))


def _times(gaps: Iterable[float]) -> list[float]:
    return [round(time, 3) for time in accumulate(gaps, initial=0.0)]
