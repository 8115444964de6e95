from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.scoring.results import Comparison, ScoredWorkload, results
from aos_operator.scoring.summary import TaskResult, TrialSummary
from aos_operator.stream.terms import Setting

NEVER_STARTED = TaskResult(0.0, started=False)
LOST = TaskResult(None)


def result(value):
    return value if isinstance(value, TaskResult) else TaskResult(value)


def alone(attempt=1, **rewards):
    return [
        TrialSummary(Setting.ISOLATED, attempt, "", "", {it: result(value)}, Counter())
        for it, value in rewards.items()
    ]


def stream(workload, attempt=1, waiting=(), **rewards):
    tasks = {task: result(value) for task, value in rewards.items()}
    return [TrialSummary(Setting.STREAM, attempt, workload, "p", tasks, Counter(waiting))]


def row(trials, policies=("p",), attempts=1, **workloads):
    scored = [ScoredWorkload(name, "tier", list(tasks)) for name, tasks in workloads.items()]
    (only,) = results(Comparison(scored, policies, isolated=True, attempts=attempts), trials)
    return only


def test_workloads_weigh_equally_whatever_their_length():
    trials = alone(a=1, b=1, c=0.5) + stream("long", a=1, b=NEVER_STARTED, c=0.5) + stream("short", a=0)
    scores = row(trials, long="abc", short="a")
    assert scores.isolated_score == 91.67  # (2.5/3 + 1) / 2
    assert scores.stream_score == 25  # (1.5/3 + 0) / 2
    assert scores.delta == -66.67
    assert (scores.isolated_pass_rate, scores.stream_pass_rate) == (83.33, 16.67)
    assert (scores.never_started_percent, scores.scored) == (16.67, 4)


@pytest.mark.parametrize(("b_alone", "b_in_stream"), [(LOST, 0), (0, LOST)])
def test_a_pair_lost_in_either_setting_is_left_out_of_both(b_alone, b_in_stream):
    scores = row(alone(a=1, b=b_alone) + stream("w", a=0.5, b=b_in_stream), w="ab")
    assert (scores.isolated_score, scores.stream_score, scores.scored, scores.left_out) == (100, 50, 1, 1)


def test_attempts_are_paired_and_an_unfinished_pair_does_not_count_yet():
    scores = row(alone(1, a=0) + stream("w", 1, a=0) + stream("w", 2, a=1), attempts=2, w="a")
    assert (scores.stream_score, scores.scored, scores.left_out) == (0, 1, 0)


def test_nothing_measured_is_absent_and_not_zero():
    assert row([], w="a").to_json() == {
        "tier": "tier",
        "policy": "p",
        "scored": 0,
        "leftOut": 0,
        "graderErrors": 0,
    }


def test_an_isolated_only_run_has_no_stream_figures():
    scores = row(alone(1, a=1, b=0) + alone(2, a=1, b=1), policies=(), attempts=2, w="ab")
    assert (scores.policy, scores.isolated_score, scores.stream_score, scores.delta) == (None, 75, None, None)


def test_cpu_while_waiting_is_the_median_over_all_waiting_seconds():
    trials = alone(a=1) + stream("w", waiting=[100, 100, 200], a=1) + stream("x", waiting=[900, 1000], a=1)
    assert row(trials, w="a", x="a").cpu_while_waiting_percent == 20


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=8), st.randoms())
def test_scores_are_the_means_in_whatever_order_trials_finish(rewards, random):
    tasks = {f"t{index}": pair for index, pair in enumerate(rewards)}
    trials = alone(**{it: pair[0] for it, pair in tasks.items()}) + stream(
        "w", **{it: pair[1] for it, pair in tasks.items()}
    )
    random.shuffle(trials)
    scores = row(trials, w=tasks)
    isolated, streamed = (100 * sum(side) / len(rewards) for side in zip(*rewards, strict=True))
    assert (scores.isolated_score, scores.stream_score, scores.delta) == pytest.approx(
        (isolated, streamed, streamed - isolated), abs=0.00501
    )
