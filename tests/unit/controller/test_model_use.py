import pytest

from aos_operator.api.endpoint import Budget, TrialBudget
from aos_operator.controller.trial.commons import Commons
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.model_health import check_model_health
from aos_operator.stream import events as e
from aos_operator.stream.terms import CloseReason, Outcome
from tests.unit.journals import record_of, released, started

A_AND_B = [event for task in "ab" for event in released(task) + started(task)]


def turn(sent, status=200, task="a", pod="p", **more):
    failed = status not in (200, 400)
    return e.Turn(
        at=sent + 1,
        pod=pod,
        task=task,
        route="messages",
        sent=sent,
        latency=1,
        status=status,
        endpoint_failed=failed,
        **more,
    )


def ended(task, at, outcome=Outcome.COMPLETED):
    return e.Ended(at=at, task=task, outcome=outcome, message="")


def closed(at, reason=CloseReason.ALL_ENDED):
    return e.Closed(at=at, reason=reason)


def test_lost_time_includes_the_back_off_and_counts_once_for_agents_that_wait_together():
    turns = [
        turn(10, 429),
        turn(12, 503, "b"),
        turn(13, 429),
        turn(17),
        turn(20, task="b"),
        turn(30),
        turn(40, 429),
    ]
    record = record_of(*A_AND_B, *turns, ended("a", 45), turn(44, 429), closed(90))
    assert record.lost_seconds == (20 - 10) + (45 - 40)


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([turn(0, 429), turn(5), closed(50)], None),
        ([turn(0, 429), turn(6), closed(50)], "6.0s of 50.0s were lost"),
        ([turn(0, 429), turn(6)], None),  # it may yet run for 100s
        ([turn(0, 429), turn(10, 429)], "11.0s of 100.0s were lost"),
        ([turn(80, 503), ended("a", 81, Outcome.GAVE_UP), closed(90)], "gave up on the endpoint"),
        ([turn(80, 503, ""), closed(81, CloseReason.AGENT_EXITED)], "gave up on the endpoint"),
        ([turn(78, 503), turn(80), ended("a", 81, Outcome.GAVE_UP), closed(90)], None),
        ([turn(0, 429), turn(1, 400), closed(50)], None),
        ([closed(100), ended("a", 100, Outcome.TIMED_OUT), turn(40, None)], "60.0s of 100.0s were lost"),
        ([turn(99, 429), ended("a", 100, Outcome.TIMED_OUT), closed(100)], None),
    ],
)
def test_when_a_trial_is_a_model_error(events, words):
    record = record_of(*A_AND_B, *events)
    if words is None:
        assert check_model_health(record, 10) is None
    else:
        with pytest.raises(InfrastructureError, match=words):
            check_model_health(record, 10)


def test_a_pod_may_use_what_the_others_have_left():
    usage = {"input_tokens": 90, "output_tokens": 10, "usd": 1.0}
    record = record_of(turn(0, pod="p", **usage), turn(0, pod="q", **usage), turn(2, pod="q", **usage))
    commons = Commons()
    commons.budget = Budget(usd=20, per_trial=TrialBudget(turns=10, tokens=1000, usd=5))
    commons.usd_by_trial = {"this": 3, "another": 7}
    allowance = commons.allowance(record, "p", requests=None)
    assert (allowance.turns, allowance.tokens, allowance.usd, allowance.run_usd) == pytest.approx(
        (8, 800, 3, 11)
    )
