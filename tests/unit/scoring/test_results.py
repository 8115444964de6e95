import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.scoring.losses import round_to_total
from aos_operator.scoring.summary import TaskResult
from aos_operator.stream.terms import Outcome
from tests.unit.scoring.summaries import LOST, NEVER_STARTED, alone, row, stream


def test_workloads_weigh_equally_whatever_their_length():
    trials = alone(a=1, b=1, c=0.5) + stream("long", a=1, b=NEVER_STARTED, c=0.5) + stream("short", a=0)
    scores = row(trials, long="abc", short="a")
    assert scores.isolated_score == 91.67  # (2.5/3 + 1) / 2
    assert scores.stream_score == 25  # (1.5/3 + 0) / 2
    assert scores.delta == -66.67
    assert (scores.isolated_pass_rate, scores.stream_pass_rate) == (83.33, 16.67)
    assert (scores.never_started_percent, scores.scored) == (16.67, 4)


@pytest.mark.parametrize(("b_alone", "b_in_stream"), [(LOST, 0), (0, LOST)])
def test_a_pair_lost_in_either_setting_is_excluded_from_both(b_alone, b_in_stream):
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
        "excluded": 0,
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


def test_each_lost_point_has_one_cause():
    cut, starved = TaskResult(0.25, Outcome.TIMED_OUT), TaskResult(0, Outcome.OUT_OF_MEMORY)
    trials = alone(a=1, b=1, c=0.5, d=1, e=0) + stream("w", a=NEVER_STARTED, b=cut, c=starved, d=0.75, e=cut)
    scores = row(trials, w="abcde")
    assert scores.delta_parts.to_json() == {
        "neverStarted": -20,
        "cutOff": -15,
        "startUp": 0,
        "budget": 0,
        "outOfMemory": -10,
        "finishedWorse": -5,
        "finishedBetter": 5,
    }


RESULTS = st.builds(TaskResult, st.floats(0, 1), st.sampled_from(Outcome), started=st.booleans())


@given(st.lists(st.tuples(st.floats(0, 1), RESULTS), min_size=1, max_size=7))
def test_the_parts_add_up_to_delta_at_every_rounding(pairs):
    tasks = dict(zip("abcdefg", pairs, strict=False))
    trials = alone(**{it: pair[0] for it, pair in tasks.items()})
    trials += stream("w", **{it: pair[1] for it, pair in tasks.items()}) + stream("x", a=tasks["a"][1])
    scores = row(trials, w=tasks, x="a")
    parts = dict(scores.delta_parts)
    assert sum(round(100 * it) for it in parts.values()) == round(100 * scores.delta)
    shown = round_to_total(parts, scores.delta, digits=1)
    assert sum(round(10 * it) for it in shown.values()) == round(10 * float(f"{scores.delta:.1f}"))
    assert all(abs(shown[name] - it) < 0.1 for name, it in parts.items())
    assert shown.pop("finished_better") >= 0 >= max(shown.values())


def test_an_excluded_task_counts_in_neither_setting_and_takes_its_time_in_both():
    def timed(credit, seconds):
        return TaskResult(credit, trial_seconds=seconds)

    trials = alone(a=timed(1, 30), b=timed(0, 50), c=timed(1, 40))
    trials += stream("w", a=timed(1, 20), b=timed(1, 20), c=timed(0.5, 20))
    scores = row(trials, excluded=("b",), w="abc")
    assert (scores.isolated_score, scores.stream_score, scores.scored, scores.excluded) == (100, 75, 2, 1)
    assert scores.throughput == (1.5 / 20) / (2 / 120)
