"""Draws tasks' release times from a seed, reproducibly.

Only `Random.random` is promised to give the same numbers in every Python version, so each distribution is
drawn by inverting its CDF.
"""

import json
import math
from collections.abc import Iterable
from itertools import accumulate
from random import Random
from statistics import NormalDist


def seeded_random(seed: int, *purpose: str | int) -> Random:
    """Returns a separate generator for each purpose, so that adding one draw never shifts another."""
    return Random(json.dumps([seed, *purpose]))


def standard_normal(random: Random) -> float:
    return NormalDist().inv_cdf(max(random.random(), math.ulp(0)))


def floored_normal(random: Random, mean: float, stddev: float) -> float:
    """Draws from a normal distribution, and turns a negative draw into 0."""
    return max(0.0, mean + stddev * standard_normal(random))


def thinking_pause(seed: int, task: str, attempt: int, mean: float, stddev: float) -> float:
    """Draws a task's simulated thinking time. It is the same alone and in a stream."""
    return floored_normal(seeded_random(seed, "pause", task, attempt), mean, stddev)


def normal_times(count: int, mean: float, stddev: float, random: Random) -> list[float]:
    """Draws release times as AOS-Bench does: the first at 0, then normal gaps floored at 0."""
    return _times_from_gaps(floored_normal(random, mean, stddev) for _ in range(count - 1))


def poisson_times(count: int, mean: float, random: Random) -> list[float]:
    """Draws release times with the first at 0, then exponential gaps."""
    return _times_from_gaps(-mean * math.log1p(-random.random()) for _ in range(count - 1))


def _times_from_gaps(gaps: Iterable[float]) -> list[float]:
    return [round(time, 3) for time in accumulate(gaps, initial=0.0)]
