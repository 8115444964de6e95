"""Checks how often the interval of a paired difference covers a known true one, on simulated results."""

import random

import pytest

from aos_operator.scoring.comparison import estimate_difference
from tests.unit.scoring.summaries import alone, group, stream

ROUNDS = 1000


def policies_of_a_run(rng, workloads, attempts, retained):
    """Two policies that share the run's isolated trials, and part of each stream's luck."""
    tasks, isolated, streams = "abcdefgh", [], ([], [])
    names = {f"w{n}": tasks for n in range(workloads)}
    for attempt in range(1, attempts + 1):
        isolated += alone(attempt, **{it: float(rng.random() < 0.75) for it in tasks})
        for name in names:
            chance = 0.75 * (retained + rng.uniform(-0.2, 0.2))
            for own in streams:
                own += stream(name, attempt, **{it: float(rng.random() < chance) for it in tasks})
    return [group(isolated + it, attempts=attempts, **names) for it in streams]


@pytest.mark.slow
@pytest.mark.parametrize("of_delta", [False, True])
@pytest.mark.parametrize(("workloads", "attempts"), [(1, 6), (6, 2)])
def test_the_interval_over_two_policies_covers_a_known_difference(workloads, attempts, of_delta):
    rng, covered = random.Random(1), 0
    for _ in range(ROUNDS):
        a, b = (policies_of_a_run(rng, workloads, attempts, it) for it in (0.6, 0.8))
        low, high = estimate_difference(list(zip(a, b, strict=True)), 0, of_delta=of_delta).interval
        covered += low <= 15 <= high
    assert 0.92 <= covered / ROUNDS <= 0.985
