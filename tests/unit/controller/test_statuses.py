from aos_operator.api.trial import TrialStatus
from aos_operator.controller.trial.publisher import trial_status
from aos_operator.stream import events as e
from aos_operator.stream.terms import Grade, Outcome
from tests.unit.journals import record_of, released, started


def test_a_trials_score_counts_a_graders_error_as_zero_and_leaves_out_a_grader_that_was_lost():
    record = record_of(
        *(event for task in "abc" for event in (*released(task), *started(task))),
        e.Graded(at=1, task="a", grade=Grade.GRADED, reward=1),
        e.Graded(at=1, task="b", grade=Grade.GRADER_ERROR, reward=None),
        e.Graded(at=1, task="c", grade=Grade.NOT_GRADED, reward=None, outcome=Outcome.INFRASTRUCTURE_ERROR),
        e.Finished(at=1),
    )
    assert trial_status(record, None, TrialStatus(), now=0).score == 50
