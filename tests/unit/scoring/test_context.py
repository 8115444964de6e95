"""Context and outages in a stream that is delivered as messages."""

from msgspec.structs import replace

from aos_operator.controller.trial.validity import check_endpoint, tasks_lost_to_endpoint
from aos_operator.scoring.context import attribute_turns, follow_context
from aos_operator.stream import events as e
from aos_operator.stream.policies import Delivery, PolicyKind, PolicySettings
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Outcome
from tests.unit.journals import opened, released, started

HEADER = replace(
    opened(), policy=PolicySettings("agent-messages", PolicyKind.AGENT, delivery=Delivery.MESSAGES)
)


def delivered(task, at, session=1, steered=False):
    return [
        *released(task),
        *started(task, at),
        e.Delivered(at=at, task=task, session=session, steered=steered),
    ]


def ended(task, at, outcome=Outcome.COMPLETED):
    return e.Ended(at=at, task=task, outcome=outcome, message="")


def turn(sent, tokens=10, conversation=1, has_tools=True, **fields):
    usual = {"status": 200, "input_tokens": tokens, "conversation": conversation, "has_tools": has_tools}
    return e.Turn(at=sent + 0.1, route="messages", sent=sent, latency=0.1, **usual | fields)


def rows(events, turns):
    tasks = follow_context(TrialRecord.of([HEADER, *events]), turns).tasks
    return [(it.task, it.turns, it.first_tokens, it.last_tokens, it.compactions) for it in tasks]


TWO_TASKS = [*delivered("a", 0), ended("a", 10), *delivered("b", 20), ended("b", 30)]


def test_context_grows_across_tasks_until_it_is_compacted():
    turns = [turn(1, 100), turn(2, 500), turn(21, 450), turn(22, 900), turn(23, 200, 2), turn(24, 300, 2)]
    assert rows(TWO_TASKS, turns) == [("a", 2, 100, 500, 0), ("b", 4, 450, 300, 1)]


def test_a_request_without_tools_is_no_compaction():
    turns = [turn(1, 500), turn(21, 900), turn(22, 20, 2, has_tools=False)]
    assert rows(TWO_TASKS, turns) == [("a", 1, 500, 500, 0), ("b", 1, 900, 900, 0)]


def test_a_subagent_a_failure_and_a_request_between_tasks_are_no_compaction():
    turns = [
        turn(1, 500),
        turn(2, 50, 2),
        turn(3, 60, 2),
        turn(15, 5),
        turn(21, 900),
        turn(22, 0, status=500),
    ]
    assert rows(TWO_TASKS, turns) == [("a", 1, 500, 500, 0), ("b", 1, 900, 900, 0)]


def test_a_new_session_is_no_compaction_and_an_agent_that_never_has_tools_is_followed():
    events = [*delivered("a", 0), ended("a", 10), *delivered("b", 20, session=2)]
    turns = [turn(1, 500, has_tools=False), turn(21, 100, has_tools=False)]
    assert rows(events, turns) == [("a", 1, 500, 500, 0), ("b", 1, 100, 100, 0)]


def test_only_a_task_that_had_its_turn_to_itself_is_charged_with_requests():
    record = TrialRecord.of([HEADER, *TWO_TASKS, *delivered("c", 25, steered=True)])
    assert [it.task for it in attribute_turns(record, list(map(turn, (1, 15, 21, 26))))] == ["a", "", "", ""]


def test_a_task_on_which_the_agent_gave_up_on_the_endpoint_is_left_out_as_it_is_alone():
    failure = turn(9.8, status=503, endpoint_failed=True, error="down")
    first = [*delivered("a", 0), turn(1), failure, ended("a", 10, Outcome.GAVE_UP)]
    record = TrialRecord.of([HEADER, *first, *delivered("b", 80), turn(81), ended("b", 90)])
    assert [it.task for it in tasks_lost_to_endpoint(record, 10)] == ["a"]
    # The time for which the agent then had no task was not lost.
    check_endpoint(record, 10, model_has_answered=True)
