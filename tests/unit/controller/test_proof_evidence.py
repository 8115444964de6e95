"""How the journal of a proof's trial is read: whose fault it is that a solution has no grade."""

import pytest

from aos_operator.controller.run.proof_trials import evidence_of
from aos_operator.stream import events as e
from aos_operator.stream.proof import Fault
from aos_operator.stream.terms import Cause, Grade, Outcome
from tests.unit.journals import record_of, released, started

RAN = [*started("a"), e.Ended(at=1, task="a", outcome=Outcome.COMPLETED, message="")]


def aborted(reason, message="why"):
    return [e.Aborted(at=1, reason=reason, message=message, final=True)]


def grader_error(**more):
    return [*RAN, e.Graded(at=2, task="a", grade=Grade.GRADER_ERROR, reward=None, **more)]


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        (grader_error(), None),
        ([*grader_error(), e.ControlGraded(at=3, task="a", failure="it crashes too")], None),
        (grader_error(excused=True), Fault.OUTAGE),
        (aborted("PodDeleted"), Fault.OUTAGE),
        (aborted("ErrImagePull", "dial tcp: i/o timeout"), Fault.OUTAGE),
        (aborted("ErrImagePull", "manifest unknown"), Fault.BROKEN_TASK),
        (aborted(Cause.SANDBOX_UNUSABLE), Fault.BROKEN_TASK),
        (aborted(Cause.INPUT_MISSING), Fault.MISSING_INPUT),
        ([*RAN, e.LeftOut(at=2, task="a", reason="ControlFailed", message="")], Fault.OUTAGE),
        ([e.Ended(at=1, task="a", outcome=Outcome.SANDBOX_BROKEN, message="port in use")], Fault.BROKEN_TASK),
    ],
)
def test_a_result_without_a_reward_is_blamed(events, fault):
    result = evidence_of(record_of(*released("a"), *events))["a"]
    assert (result.fault, result.reward) == (fault, None)


def test_a_stream_that_does_not_start_is_no_one_tasks_fault():
    record = record_of(*released("a"), *released("b"), *aborted(Cause.SANDBOX_UNUSABLE))
    assert {it.fault for it in evidence_of(record).values()} == {Fault.OUTAGE}
