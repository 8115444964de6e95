"""Start-up and budgets as parts of the delta. Each stream has one slot and a limit of 100 s."""

import pytest

from aos_operator.scoring.summary import TaskResult, summarise
from aos_operator.stream import events as e
from aos_operator.stream.queue import cut_off, never_started
from aos_operator.stream.terms import CloseReason, Grade, Outcome
from tests.unit.journals import record_of, released
from tests.unit.scoring.summaries import alone, row


def parts(start_up, work, tasks="abcd", closed=100.0, reason=CloseReason.TIME_LIMIT):
    events, now = [event for task in tasks for event in released(task)], 0.0
    for task in tasks:
        events += [e.Admitted(at=now, task=task)] if now < closed else []
        if (now := now + start_up) >= closed:
            events.append(never_started(task, closed, reason))
            continue
        events.append(e.Started(at=now, task=task))
        is_done = (now := now + work) < closed
        done = [e.Ended(at=now, task=task, outcome=Outcome.COMPLETED, message="")]
        events += done if is_done else cut_off(task, closed, reason, "")
        events.append(e.Graded(at=closed, task=task, grade=Grade.GRADED, reward=float(is_done)))
    stream = summarise(record_of(*events, e.Closed(at=closed, reason=reason)))
    trials = [*alone(**dict.fromkeys(tasks, TaskResult(1.0, duration=work))), stream]
    result = row(trials, policies=["sequential"], w=tasks)
    return {name: it for name, it in result.delta_parts.to_json().items() if it}


@pytest.mark.parametrize(
    ("start_up", "work", "expected"),
    [
        (0.05, 20, {}),
        (0.05, 40, {"cutOff": -25, "neverStarted": -25}),
        # All four fit without start-up. With it, one is cut off or still starting, and one never admitted.
        (20, 20, {"startUp": -50}),
        (40, 1, {"startUp": -50}),
        # Only three would have fitted.
        (10, 30, {"startUp": -25, "neverStarted": -25}),
    ],
)
def test_start_up_takes_the_blame_for_exactly_the_tasks_that_would_have_finished(start_up, work, expected):
    assert parts(start_up, work) == expected


def test_tasks_that_a_budget_stopped_or_kept_from_starting_are_its_loss():
    assert parts(0, 20, closed=50, reason=CloseReason.BUDGET_EXHAUSTED) == {"budget": -50}
