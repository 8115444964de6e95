import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.validity import (
    check_endpoint,
    check_exclusions,
    check_replayed_server,
    check_starvation,
    find_credit_error,
    tasks_lost_to_endpoint,
    tasks_lost_to_starvation,
)
from aos_operator.stream import events as e
from aos_operator.stream.terms import CloseReason, Grade, Outcome, Sharing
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


def judged(*events, is_last_try=False, model_has_answered=True, time_limit=100.0):
    """The record after the driver's checks, which raise if the try is invalid."""
    record = record_of(*events, time_limit=time_limit)
    check_endpoint(record, 10, model_has_answered=model_has_answered)
    for event in tasks_lost_to_endpoint(record, 10):
        record.apply(event)
    check_exclusions(record, is_last_try=is_last_try, has_ended=True)
    return record


def others(count):
    return [event for number in range(count) for event in released(f"other{number}")]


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
        ([turn(80, 503), ended("a", 81), closed(90)], "gave up on the endpoint"),  # with exit code 0
        ([ended("a", 81), turn(80, 503), closed(90)], "gave up on the endpoint"),
        ([turn(0, 429), turn(1, 400), closed(50)], None),
        ([closed(100), ended("a", 100, Outcome.TIMED_OUT), turn(40, None)], "60.0s of 100.0s were lost"),
        ([turn(99, 429), ended("a", 100, Outcome.TIMED_OUT), closed(100)], None),
    ],
)
def test_when_a_trial_is_a_model_error(events, words):
    if words is None:
        assert judged(*A_AND_B, *events).exclusions == []
    else:
        with pytest.raises(InfrastructureError, match=words):
            judged(*A_AND_B, *events)


def test_a_task_that_spent_its_timeout_in_an_outage_is_excluded_from_a_long_stream():
    work = [turn(0, 529), ended("a", 300, Outcome.TIMED_OUT), ended("b", 300), closed(3600)]
    zero = e.Graded(at=3600, task="a", grade=Grade.GRADED, reward=0)
    record = judged(*A_AND_B, *others(20), *work, time_limit=3600)
    record.apply(zero)
    assert (record.tasks["a"].outcome, record.tasks["a"].credit) == ("ModelError", None)
    assert [it.task for it in record.exclusions] == ["a"]
    assert "300.0s of 300.0s were lost" in record.tasks["a"].message


@given(
    st.lists(st.tuples(st.integers(1, 20), st.sampled_from([200, 200, 400, 429])), max_size=6),
    st.sampled_from([Outcome.COMPLETED, Outcome.GAVE_UP, Outcome.TIMED_OUT]),
)
def test_a_task_is_excluded_from_a_stream_exactly_when_its_try_would_be_invalid_alone(requests, outcome):
    def work(start):
        events, now = [*released("a", start), *started("a", start)], start
        for pause, status in requests:
            events.append(turn(now := now + pause, status))
        return [*events, ended("a", now + 2, outcome)], now + 2

    alone, end = work(0)
    try:
        counts_alone = not judged(*alone, closed(end)).exclusions
    except InfrastructureError:
        counts_alone = False
    in_stream = judged(*work(1000)[0], *others(30), closed(5000), time_limit=5000)
    assert (not in_stream.exclusions) == counts_alone


def test_an_outage_of_the_manager_costs_the_tasks_that_it_had_claimed():
    work = [ended("b", 5), turn(10, 429, ""), turn(30, task=""), ended("a", 40), closed(1000)]
    assert [it.task for it in judged(*A_AND_B, *others(20), *work, time_limit=1000).exclusions] == ["a"]


@pytest.mark.parametrize(
    ("lost", "permanent", "is_last_try", "counts"),
    [
        (1, False, False, True),
        (2, False, False, False),
        (2, False, True, True),
        (13, False, True, False),
        (23, True, False, True),
        (24, True, True, False),
    ],
)
def test_how_many_of_24_tasks_a_try_may_lose(lost, permanent, is_last_try, counts):
    events = [
        e.LeftOut(at=1, task=f"other{it}", reason="Evicted", message="gone", permanent=permanent)
        for it in range(lost)
    ]
    if counts:
        assert len(judged(*others(24), *events, is_last_try=is_last_try).exclusions) == lost
    else:
        with pytest.raises(
            InfrastructureError, match=f"{lost} of 24 tasks were lost, such as 'other0': gone"
        ):
            judged(*others(24), *events, is_last_try=is_last_try)


@pytest.mark.parametrize(("model_has_answered", "reason"), [(False, "ModelRefused"), (True, "ModelError")])
@pytest.mark.parametrize(
    "refused",
    [
        turn(1, 400, error="HTTP 400: unknown beta flag"),
        e.RequestRefused(at=1, task="a", status=400, message="unknown beta flag"),
    ],
)
def test_an_agent_whose_every_request_is_rejected_is_not_scored(refused, model_has_answered, reason):
    with pytest.raises(InfrastructureError, match="unknown beta flag") as fault:
        judged(*A_AND_B, refused, ended("a", 3, Outcome.GAVE_UP), model_has_answered=model_has_answered)
    assert fault.value.reason == reason


def test_a_rejection_after_an_answer_is_the_agents_own():
    assert not judged(*A_AND_B, turn(1), turn(2, 400), ended("a", 4, Outcome.GAVE_UP), closed(4)).exclusions


def test_a_first_request_that_a_budget_rejects_is_no_fault_of_the_endpoint():
    refused = e.RequestRefused(at=1, task="a", status=402, message="budget.perTrial.turns was used up")
    assert not judged(*A_AND_B, refused, ended("a", 1, Outcome.BUDGET_EXHAUSTED), closed(1)).exclusions


@pytest.mark.parametrize(("is_unpaid", "reason"), [(True, "no credit"), (False, None)])
def test_a_judge_without_credit_stops_the_run_though_its_trial_finishes(is_unpaid, reason):
    error = e.Graded(
        at=2, task="a", grade=Grade.GRADER_ERROR, reward=None, message="no credit", out_of_credit=is_unpaid
    )
    assert find_credit_error(record_of(*A_AND_B, error), e.Finished(at=2)) == reason


def test_one_turn_without_credit_stops_the_try():
    with pytest.raises(InfrastructureError, match="balance") as fault:
        judged(*A_AND_B, turn(1, 402, out_of_credit=True, error="low balance"))
    assert fault.value.reason == "OutOfCredit"


@pytest.mark.parametrize(
    ("excused", "control", "credit"),
    [(False, None, 0), (True, None, None), (False, "", 0), (False, "crash", None)],
)
def test_a_graders_error_counts_as_zero_unless_the_grader_is_at_fault(excused, control, credit):
    events = [ended("a", 1), e.Graded(at=2, task="a", grade=Grade.GRADER_ERROR, reward=None, excused=excused)]
    events += [] if control is None else [e.ControlGraded(at=3, task="a", failure=control)]
    assert record_of(*A_AND_B, *events).tasks["a"].credit == credit


def starved(pod, *totals):
    """Each total is a time and the seconds that the pod had lost by then."""
    return [
        e.Sampled(at=at, pod=pod, cpu_seconds=0, memory_bytes=0, starved_seconds=seconds)
        for at, seconds in [(0, 0), *totals]
    ]


def ran(task, start, end, pod="p"):
    ending = e.Ended(at=end, pod=pod, task=task, outcome=Outcome.COMPLETED, message="")
    return [*released(task), *started(task, start), ending]


@pytest.mark.parametrize("sharing", [Sharing.CONTAINER, Sharing.POD])
def test_a_shared_machine_that_was_starved_for_over_a_tenth_of_its_stream_invalidates_the_try(sharing):
    so_far = [*A_AND_B, *starved("p", (30, 9))]
    check_starvation(record_of(*so_far, sharing=sharing), 4)
    check_starvation(record_of(*so_far, closed(90), sharing=sharing), 4)
    with pytest.raises(InfrastructureError, match=r"9\.0s of 89\.0s were lost because the node") as error:
        check_starvation(record_of(*so_far, closed(89), sharing=sharing), 4)
    assert error.value.reason == "CpuStarved"
    with pytest.raises(InfrastructureError, match=r"11\.0s of 100\.0s"):
        check_starvation(record_of(*A_AND_B, *starved("p", (30, 11)), sharing=sharing), 4)


def test_only_the_tasks_that_ran_while_the_machine_was_starved_are_left_out():
    tasks = [*ran("before", 0, 10), *ran("during", 10, 20), *ran("long", 0, 50), *ran("short", 14, 16)]
    record = record_of(*tasks, *ran("after", 20, 25), *starved("p", (12, 1), (15, 3), (18, 4)))
    assert [(it.task, it.reason) for it in tasks_lost_to_starvation(record)] == [("during", "CpuStarved")]


def test_a_starved_pod_of_a_quota_stream_loses_its_own_task_and_delays_only_its_slot():
    tasks = [*ran("a", 0, 30, "pod-a"), *ran("b", 0, 30, "pod-b")]
    record = record_of(*tasks, *starved("pod-a", (30, 20)), *starved("pod-b"), sharing=Sharing.QUOTA)
    with pytest.raises(InfrastructureError, match=r"20\.0s of 100\.0s"):
        check_starvation(record, 1)
    check_starvation(record, 2)
    (event,) = tasks_lost_to_starvation(record)
    record.apply(event)
    assert (event.task, tasks_lost_to_starvation(record)) == ("a", [])


def replayed(count, *failures):
    """A replay of `count` conversations, of which the first end at once with these statuses and outcomes."""
    events = [event for number in range(count) for event in released(str(number))]
    for number, (status, outcome) in enumerate(failures):
        failed = turn(number, status, str(number), error="" if status == 200 else "why")
        events += [*started(str(number), number), failed, ended(str(number), number + 1, outcome)]
    return record_of(*events)


DOWN, SLOW, TOO_LONG = (None, Outcome.GAVE_UP), (None, Outcome.TIMED_OUT), (400, Outcome.GAVE_UP)


@pytest.mark.parametrize(
    ("count", "failures", "model_has_answered", "reason"),
    [
        (600, [SLOW] * 5, False, "ModelRefused"),
        (600, [SLOW] * 4, False, None),
        (600, [TOO_LONG] * 5, False, None),
        (2, [TOO_LONG] * 2, False, "ModelRefused"),
        (2, [DOWN] * 2, True, "ModelError"),
        (2, [(200, Outcome.COMPLETED), DOWN], True, None),
        (2, [SLOW] * 2, True, None),
        (2, [TOO_LONG] * 2, True, None),
    ],
)
def test_a_replay_counts_errors_unless_its_server_is_down(count, failures, model_has_answered, reason):
    record, raised = replayed(count, *failures), None
    try:
        check_replayed_server(record, has_ended=len(failures) == count, model_has_answered=model_has_answered)
    except InfrastructureError as error:
        raised = error.reason
    assert raised == reason
