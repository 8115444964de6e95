"""Runs a simulated pilot, then the study that it asks for, and judges that by the product's own interval."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aos_operator.scoring.comparison import estimate_difference
from aos_operator.scoring.intervals import Bootstrap
from aos_operator.scoring.pairs import credit_change, isolated_credit, stream_credit
from aos_operator.scoring.power import Forecast, deltas, differences, measure_noise
from tests.unit.scoring.studies import Truth, World

# A larger study is not run. It counts as a success in neither the promise nor the result.
_MOST_PAIRS = 40_000


class Case(NamedTuple):
    truth: Truth
    attempts: int  # the pilot's
    figure: str = "delta"  # or the difference of two runs' "scores", "deltas" or scores "alone"
    adds_units: bool = False  # whether the study has more workloads or tasks, in place of more attempts


class Outcome(NamedTuple):
    studies: int  # how many pilots led to a study
    promised: float
    power: float
    median_size: float


def follow_the_plan(case, pilots, seed=0):
    random, truth, found = np.random.default_rng(seed), case.truth, []
    for _ in range(pilots):
        world = World(truth, random)
        noise = measure_noise(
            _changes(case, _runs(case, world, case.attempts)), is_stream=case.figure != "alone"
        )
        if not (noise.shows_units if case.adds_units else noise.shows_attempts):
            continue
        forecast = Forecast(noise, truth.workloads, 100 * truth.effect)
        need = (
            forecast.units_needed(case.attempts)
            if case.adds_units
            else forecast.attempts_needed(truth.workloads)
        )
        units, attempts = (need.number, case.attempts) if case.adds_units else (truth.workloads, need.number)
        if need.number is None or units * attempts * truth.tasks > _MOST_PAIRS:
            continue
        world.add_workloads(units)
        interval = _interval(case, _runs(case, world, attempts))
        found.append((need.power, bool(interval) and interval[1] < 0, need.number))
    promised, detected, sizes = zip(*found, strict=True)
    return Outcome(len(found), 100 * np.mean(promised), 100 * np.mean(detected), np.median(sizes))


def _runs(case, world, attempts):
    if case.figure == "delta":
        return [world.run(attempts)]
    runs = [world.run(attempts, is_affected=False), world.run(attempts)]
    if case.figure != "alone":
        return runs
    return [
        replace(run, policy="", pairs=[it._replace(isolated=it.stream, stream=None) for it in run.pairs])
        for run in runs
    ]


def _changes(case, runs):
    if case.figure == "delta":
        return deltas(runs[0].scored)
    value = {"scores": stream_credit, "deltas": credit_change, "alone": isolated_credit}[case.figure]
    return differences([it.scored for it in runs], value)


def _interval(case, runs):
    if case.figure != "delta":
        return estimate_difference([runs], seed=0, of_delta=case.figure == "deltas").interval
    bootstrap = Bootstrap(runs[0].scored, seed=0, is_stream=True)
    return bootstrap.interval(credit_change, isolated_part=isolated_credit, lower_bound=-100)
