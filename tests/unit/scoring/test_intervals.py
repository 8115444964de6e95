"""Checks how often the intervals cover a known true delta, on simulated results."""

import random

import numpy as np
import pytest

from aos_operator.scoring.intervals import Bootstrap, t_quantile
from aos_operator.scoring.pairs import credit_change, isolated_credit
from tests.unit.scoring.studies import EFFECT, Truth, World
from tests.unit.scoring.summaries import alone, row, stream

ROUNDS = 400
# A task passes alone with a chance of 0.75 on average, and a stream keeps 0.7 of that on average.
TRUE_DELTA = 100 * 0.75 * (0.7 - 1)


def experiment(rng, workloads, attempts, size, pool):
    """Simulates one run and returns its intervals.

    Workloads draw from `pool` shared tasks, or have their own if it is None. Each stream and each workload
    gets its own random effect.
    """
    names = [f"t{n}" for n in range(pool or workloads * size)]
    tasks = {f"w{n}": rng.sample(names, size) if pool else names[n::workloads] for n in range(workloads)}
    is_drawn = workloads >= 5  # fewer are not treated as a sample, so they are made identical
    chance = {it: rng.uniform(0.5, 1) if is_drawn and not pool else 0.75 for it in names}
    strain = {it: rng.uniform(-0.15, 0.15) * is_drawn for it in tasks}
    trials = []
    for attempt in range(1, attempts + 1):
        trials += alone(attempt, **{it: float(rng.random() < chance[it]) for it in names})
        for name, its_tasks in tasks.items():
            retained = 0.7 + strain[name] + rng.uniform(-0.15, 0.15)
            trials += stream(
                name, attempt, **{it: float(rng.random() < chance[it] * retained) for it in its_tasks}
            )
    return row(trials, seed=0, attempts=attempts, **tasks).intervals


@pytest.mark.parametrize(
    ("shape", "basis"),
    [
        pytest.param((5, 1, 10, None), "workloads", id="the fewest workloads"),
        pytest.param((10, 3, 10, 30), "workloads", id="workloads that share tasks"),
        pytest.param((1, 5, 12, None), "streams", id="one workload"),
        pytest.param((2, 3, 12, None), "streams", id="two workloads"),
    ],
)
def test_the_interval_covers_a_known_delta_about_95_times_in_100(shape, basis):
    rng = random.Random(1)
    found = [experiment(rng, *shape) for _ in range(ROUNDS)]
    covered = sum(bool(it.delta) and it.delta[0] <= TRUE_DELTA <= it.delta[1] for it in found) / ROUNDS
    assert {it.basis for it in found} == {basis}
    assert 0.92 <= covered <= 0.98


@pytest.mark.parametrize(("truth", "attempts"), [(Truth(4, steady=3), 2), (Truth(2, steady=1), 3)])
def test_workloads_that_never_vary_do_not_narrow_the_interval_of_one_that_does(truth, attempts):
    rng = np.random.default_rng(0)
    runs = (Bootstrap(World(truth, rng).run(attempts).scored, 0, is_stream=True) for _ in range(ROUNDS))
    found = filter(
        None, (it.interval(credit_change, isolated_part=isolated_credit, lower_bound=-100) for it in runs)
    )
    assert np.mean([low <= -100 * EFFECT <= high for low, high in found]) >= 0.93


def test_tasks_that_ran_alone_are_resampled_as_tasks():
    rng, names = random.Random(1), [f"t{n}" for n in range(40)]
    trials = (alone(**{it: float(rng.random() < 0.6) for it in names}) for _ in range(ROUNDS))
    found = [row(it, seed=0, policies=(), w=names).intervals.isolated_score for it in trials]
    assert 0.92 <= sum(low <= 60 <= high for low, high in found) / ROUNDS <= 0.98


@pytest.mark.parametrize(("workloads", "attempts"), [(1, 1), (4, 1), (1, 4), (3, 2)])
def test_too_little_data_gives_a_reason_and_no_interval(workloads, attempts):
    intervals = experiment(random.Random(1), workloads, attempts, 50, None)
    assert (intervals.delta, intervals.stream_score, "too little data" in intervals.note) == (
        None,
        None,
        True,
    )


def test_the_same_results_give_the_same_interval_in_any_order_and_one_that_never_varies_has_none():
    trials = [it for n in range(1, 7) for it in alone(n, a=1) + stream("w", n, a=n / 7)]
    intervals = row(trials, seed=3, attempts=6, w="a").intervals
    assert row(trials[::-1], seed=3, attempts=6, w="a").intervals == intervals
    assert (intervals.isolated_score, intervals.delta[0] < -50 < intervals.delta[1]) == (None, True)


@pytest.mark.parametrize(
    ("degrees_of_freedom", "expected"), [(1, 12.706), (4, 2.776), (9, 2.262), (120, 1.980)]
)
def test_students_t(degrees_of_freedom, expected):
    assert t_quantile(degrees_of_freedom) == pytest.approx(expected, rel=0.001)
