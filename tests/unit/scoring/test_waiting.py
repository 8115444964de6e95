import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.scoring.summary import summarise
from aos_operator.scoring.waiting import idle_core_seconds, utilisation_while_waiting
from aos_operator.stream import events as e
from aos_operator.stream.terms import CloseReason, Grade, Outcome, Sharing
from tests.unit.journals import record_of, released, started


def samples(pod, *readings):
    return [e.Sampled(at=at, pod=pod, cpu_seconds=cpu, memory_bytes=100) for at, cpu in readings]


def two_pods():
    # On two cores: one pod uses a core from 0s to 4s, and another half a core from 1.5s to 3.5s.
    # Task b waits from 1s to 6s.
    return record_of(
        *released("b", 1),
        *samples("one", (0, 10), (2.5, 12.5), (4, 14)),
        *samples("two", (1.5, 0), (3.5, 1)),
        *started("b", 6),
        e.Closed(at=9, reason=CloseReason.ALL_ENDED),
        sharing=Sharing.QUOTA,
    )


def test_pods_sampled_at_different_moments_add_up():
    assert utilisation_while_waiting(two_pods()) == pytest.approx([0.625, 0.75, 0.625, 0, 0])
    assert idle_core_seconds(two_pods()) == pytest.approx(5 * 2 - 4)


@given(st.integers(0, 12))
def test_idle_time_counted_in_two_parts_equals_the_whole(cut):
    record = two_pods()
    assert idle_core_seconds(record, 0, cut) + idle_core_seconds(record, cut) == pytest.approx(6)


def test_a_task_that_never_starts_waits_until_the_end():
    end = e.Ended(at=3, task="a", outcome=Outcome.NEVER_STARTED, message="")
    assert (
        idle_core_seconds(record_of(*released("a"), e.Closed(at=3, reason=CloseReason.TIME_LIMIT), end)) == 6
    )


def test_a_sandbox_without_samples_gives_no_figure():
    ready = e.SandboxReady(at=0, pod="p", readings="none", node="n")
    assert utilisation_while_waiting(record_of(ready, *released("a"), *started("a", 5))) == []


def test_current_usage_omits_a_pod_whose_agent_has_ended():
    record = record_of(
        *released("a"),
        *samples("one", (0, 0), (1, 1)),
        *samples("two", (0, 0), (1, 0.5)),
        sharing=Sharing.QUOTA,
    )
    assert (record.usage.cores, record.usage.memory_bytes) == (1.5, 200)
    record.apply(e.Ended(at=1, pod="one", task="a", outcome=Outcome.COMPLETED, message=""))
    record.apply(*samples("one", (2, 2)))
    assert (record.usage.cores, record.usage.memory_bytes) == (0.5, 100)


def test_a_grader_error_counts_as_zero_and_a_cancelled_task_not_at_all():
    record = record_of(
        *released("a"),
        *started("a"),
        e.Graded(at=1, task="a", grade=Grade.GRADER_ERROR, reward=None),
        e.Scheduled(at=0, task="b", due=50),
        e.Ended(at=1, task="b", outcome=Outcome.CANCELLED, message=""),
    )
    assert {task: (it.credit, it.grader_error) for task, it in summarise(record).tasks.items()} == {
        "a": (0, True)
    }
