import json
from operator import attrgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.scoring.comparison import compute_spread
from aos_operator.scoring.replay import replay
from aos_operator.scoring.results import Rate, compute_rates
from aos_operator.scoring.summary import TaskResult, summarise
from aos_operator.scoring.times import Stopping, compute_times, count_stopping_points
from aos_operator.scoring.turns import TurnTally
from aos_operator.stream import events as e
from aos_operator.stream.terms import Grade, Outcome
from tests.runs import ROOT
from tests.unit.journals import opened, record_of, released, started
from tests.unit.scoring.summaries import LOST, NEVER_STARTED, alone, group

REAL_TRIAL = ROOT.parent / "shared/data/aos-bench/heavy-trial.json"


def worked(task, arrived, claimed, terminal, outcome=Outcome.COMPLETED, reward=1.0):
    return [
        *released(task, arrived),
        *started(task, claimed),
        e.Ended(at=terminal, task=task, outcome=outcome, message=""),
        e.Graded(at=terminal, task=task, grade=Grade.GRADED, reward=reward),
    ]


@pytest.mark.skipif(not REAL_TRIAL.exists(), reason="AOS-Bench's published trial is not beside the project")
def test_aos_benchs_own_trial_gives_its_published_figures():
    outcomes, tasks = (
        {"completed": Outcome.COMPLETED, "failed": Outcome.GAVE_UP},
        json.loads(REAL_TRIAL.read_text())["tasks"],
    )
    events = [
        event
        for it in tasks
        for event in worked(
            it["id"], it["arrived"], it["claimed"], it["terminal"], outcomes[it["status"]], it["raw_reward"]
        )
    ]
    summary = summarise(record_of(*events))
    pairs = group(
        [summary, *alone(**dict.fromkeys(summary.tasks, 1))], ["sequential"], w=summary.tasks
    ).scored
    by_rule, times = (
        compute_rates(pairs, attrgetter("stream"), 1),
        compute_times(list(summary.tasks.values()), [summary]),
    )
    assert (by_rule.mean.score, by_rule.reported_and_passed.pass_rate) == (76, 75)
    assert (round(times.wait.mean, 2), round(times.service.mean, 2)) == (558.17, 4180.37)
    assert (times.mean_concurrency, times.peak_concurrency) == (7.181, 14)


def test_a_task_that_was_cut_off_counts_towards_concurrency_and_not_service():
    events = [*worked("a", 0, 2, 6), *worked("b", 1, 6, 10, Outcome.TIMED_OUT), *worked("c", 1, 4, 8)]
    summary = summarise(record_of(*events))
    times = compute_times(list(summary.tasks.values()), [summary])
    assert (times.wait.mean, times.service.count, times.turnaround.mean) == (pytest.approx(10 / 3), 2, 6.5)
    assert (times.duration.count, times.mean_concurrency, times.peak_concurrency) == (3, 1.5, 2)


def test_each_rule_over_attempts_has_its_own_denominator():
    crashed = TaskResult(0.0, grader_error=True)
    trials = alone(1, a=0.5, b=1, c=1, d=crashed) + alone(2, a=1, b=1, c=LOST, d=0)
    found = compute_rates(group(trials, (), attempts=2, w="abcd").scored, attrgetter("isolated"), 2)
    assert (found.mean, found.first) == (Rate(64.29, 57.14, 7), Rate(62.5, 50, 4))
    assert (found.best, found.all) == (Rate(66.67, 66.67, 3), Rate(50, 33.33, 3))
    assert found.without_grader_errors == Rate(75, 66.67, 6)


def test_where_the_agent_stopped():
    ways = [
        TaskResult(1),
        TaskResult(0.9),
        TaskResult(1, reported=Outcome.GAVE_UP),
        TaskResult(1, reported=None),
    ]
    assert count_stopping_points([*ways, ways[0], NEVER_STARTED]) == Stopping(2, 1, 1, 1)


def test_turns_by_mlperfs_definitions():
    def turn(task, sent, latency, given, cached, output):
        usage = {"input_tokens": given, "cached_tokens": cached, "output_tokens": output}
        context = given and given + output
        return e.Turn(
            at=0, route="", task=task, sent=sent, latency=latency, status=200, context_tokens=context, **usage
        )

    throttled = e.Turn(at=0, route="", task="a", sent=0, latency=50, status=429, error="HTTP 429")
    tally = TurnTally()
    tally.add([turn("a", 5, 4, 300, 150, 60), turn("a", 1, 1, 100, 0, 40), throttled], seconds=15)
    tally.add([turn("a", 1, 3, 200, None, 20), turn("b", 2, 8, None, None, None)], seconds=25)
    served = tally.serving()
    assert (served.turns, served.failed_turns, served.turns_without_usage, served.latency.max) == (4, 1, 1, 8)
    assert (served.system_tps, served.e2e_avg_interactivity, served.cache_reuse_percent) == (3, 15, 37.5)
    by_turn = [(it.number, it.turns, it.context_tokens, it.cache_reuse_percent) for it in served.by_turn]
    assert (by_turn, served.cost_usd) == ([(1, 3, 180, 0), (2, 1, 360, 50)], None)


def test_the_spread_holds_the_other_factor_fixed():
    grid = [("big", "x", 80), ("big", "y", 74), ("small", "x", 60), ("small", "y", 58), ("lone", "z", 5)]
    assert compute_spread(grid) == (18, 4)
    assert compute_spread(grid[:2]) == (None, 6)


STEPS = st.lists(st.tuples(st.sampled_from("pq"), st.floats(0.01, 3), st.floats(-1, 2)), max_size=20)


@given(STEPS)
def test_samples_in_bulk_give_what_the_operator_counts_one_by_one(steps):
    at, used, samples = 0, dict.fromkeys("pq", 0), []
    for pod, pause, work in steps:
        at, used[pod] = at + pause, used[pod] + work
        samples.append(e.Sampled(at=at, pod=pod, cpu_seconds=used[pod], memory_bytes=1))
    live, bulk = (
        record_of(*samples).usage.cpu_by_second,
        replay([opened(), *samples]).record.usage.cpu_by_second,
    )
    assert bulk == pytest.approx(live + [0] * (len(bulk) - len(live)), abs=1e-9)
