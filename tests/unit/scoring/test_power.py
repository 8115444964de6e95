"""Checks the planner's promise on simulated studies. benchmarks/power.py tries more kinds of truth."""

import numpy as np
import pytest

from aos_operator.scoring.power import Forecast, Noise, deltas, measure_noise
from tests.unit.scoring.planned_studies import Case, follow_the_plan
from tests.unit.scoring.studies import Truth, World

CORRELATED = Truth(tasks=3, is_partial=True, shock=0.15, effect=0.1)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(Case(CORRELATED, 3), id="a tiny pilot with correlated losses"),
        *(
            pytest.param(case, id=name, marks=pytest.mark.slow)
            for name, case in {
                "pass or fail": Case(Truth(effect=0.1), 5),
                "two pilots": Case(CORRELATED, 5, "scores"),
                "two pilots' deltas": Case(Truth(2, 3, pool=4, is_partial=True, effect=0.1), 3, "deltas"),
                "more workloads": Case(
                    Truth(8, 3, is_partial=True, strain=0.08, effect=0.08), 1, adds_units=True
                ),
                "more tasks": Case(Truth(30, 1, is_partial=True, strain=0.1, effect=0.08), 1, "alone", True),
            }.items()
        ),
    ],
)
def test_the_promised_power_is_met_within_5_points(case):
    outcome = follow_the_plan(case, pilots=500)
    assert outcome.studies > 490
    assert outcome.promised >= 80
    assert outcome.power == pytest.approx(outcome.promised, abs=5)


def noise(**changes):
    """A pilot so large that its variances are as good as known."""
    return Noise(True, 1, 1e5, 10**5, 0.04, 1e5, 0, 0, 1e5, 0)._replace(**changes)


def test_known_noise_needs_what_the_textbook_says():
    # A one-sample t-test of an effect of a quarter of a standard deviation needs 128 observations.
    need = Forecast(noise(), 1, points=5).attempts_needed(1)
    assert [need.low, need.number, need.high] == pytest.approx([128] * 3, abs=1)


def test_no_study_is_too_small_for_an_interval():
    assert [Forecast(noise(), it, 100).attempts_needed(it).number for it in (1, 2, 3, 4)] == [5, 3, 3, 2]


def test_workloads_that_differ_leave_a_floor_that_only_more_workloads_lower():
    forecast = Forecast(noise(units=5, between=0.1**2), 5, points=5)
    assert forecast.floor()[0] == pytest.approx(2.776 * 10 / 5**0.5, abs=0.1)
    assert forecast.attempts_needed(5).number is None
    assert 35 < forecast.units_needed(100).number < 60


def test_more_workloads_do_not_average_out_the_isolated_trials_that_they_share():
    own, shared = (noise(units=8, between=1e-7, shared=it, shared_once=it) for it in (0, 0.02))
    assert Forecast(own, 8, 5).units_needed(5).number < 40
    assert Forecast(shared, 8, 5).units_needed(5).number is None


def test_the_range_covers_what_an_endless_pilot_asks_for():
    random = np.random.default_rng(0)
    world = World(CORRELATED, random)

    def need(attempts):
        return Forecast(
            measure_noise(deltas(world.run(attempts).pairs), is_stream=True), 1, 5
        ).attempts_needed(1)

    truth, needs = need(2000).number, [need(5) for _ in range(200)]
    assert 0.92 <= np.mean([it.low <= truth <= it.high for it in needs]) <= 0.99
