"""The time limit is 100s, so a delay of 5s is tolerated."""

from contextlib import nullcontext

import pytest

from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.validity import DelayMonitor
from aos_operator.stream import events as e
from aos_operator.stream.terms import CloseReason
from tests.unit.journals import record_of, released, started


def expect(is_invalid):
    return pytest.raises(InfrastructureError) if is_invalid else nullcontext()


def b_behind_a(*more):
    record = record_of(*released("a"), *started("a", 1), *released("b", 2), *more)
    return DelayMonitor(record), record.tasks["b"]


@pytest.mark.parametrize(("a_ended", "is_invalid"), [(59, False), (50, True)])
def test_an_admission_is_late_only_if_there_was_capacity_long_before(a_ended, is_invalid):
    monitor, b = b_behind_a()
    monitor.check_resumption(60)
    monitor.capacity_freed(a_ended)
    with expect(is_invalid):
        monitor.check_admissions([b], 60)


@pytest.mark.parametrize(("due", "made", "is_invalid"), [(58, 0, False), (40, 0, True), (0, 59, False)])
def test_a_release_into_a_free_slot_is_judged_from_when_it_was_due_and_known(due, made, is_invalid):
    record = record_of()
    monitor = DelayMonitor(record)
    record.apply(e.Scheduled(at=made, task="a", due=due))
    with expect(is_invalid):
        monitor.check_admissions([record.tasks["a"]], 60)


def test_an_outage_that_runs_past_the_limit_invalidates_a_try_with_tasks_waiting():
    with expect(is_invalid=True):
        b_behind_a()[0].check_resumption(200)


@pytest.mark.parametrize(("a_ended", "is_invalid"), [(100, False), (70, True)])
def test_capacity_that_is_noticed_only_after_the_limit(a_ended, is_invalid):
    with expect(is_invalid):
        b_behind_a(e.Closed(at=100, reason=CloseReason.TIME_LIMIT))[0].capacity_freed(a_ended)


def test_a_custom_policy_may_hold_a_task_as_long_as_it_is_asked():
    monitor, _ = b_behind_a()
    for now in range(3, 60):
        monitor.check_asking([], now, has_waiting=True)
    monitor.check_asking([e.Admitted(at=60, task="b")], 60, has_waiting=False)
    monitor.check_asking([], 90, has_waiting=True)
    with expect(is_invalid=True):
        monitor.check_asking([], 99, has_waiting=True)


@pytest.mark.parametrize(("back_at", "is_invalid"), [(5, False), (20, True)])
def test_an_outage_in_which_a_custom_policy_was_not_asked(back_at, is_invalid):
    with expect(is_invalid):
        b_behind_a()[0].check_asking([], back_at, has_waiting=True)
