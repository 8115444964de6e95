"""Properties of the queue, over streams played out by a small driver."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.stream import events as e
from aos_operator.stream.policies import PolicyKind, PolicySettings, build_policy
from aos_operator.stream.queue import Queue
from aos_operator.stream.terms import ZERO_SIZE, CloseReason, Outcome, Sharing, Size

MACHINE = Size(4000, 4096)
SEQUENTIAL = PolicySettings("p", PolicyKind.SEQUENTIAL)
UNBOUNDED = PolicySettings("p", PolicyKind.UNBOUNDED)


@dataclass(frozen=True)
class Job:
    due: float
    work: float
    size: Size = ZERO_SIZE
    teardown: float = 0
    known_at: float = 0  # later than 0 for an External arrival


@dataclass(frozen=True)
class Stream:
    jobs: list[Job]
    policy: PolicySettings = SEQUENTIAL
    limit: float = 100
    forfeit_at: float = math.inf

    @property
    def slots(self):
        return {PolicyKind.SEQUENTIAL: 1, PolicyKind.UNBOUNDED: math.inf}.get(
            self.policy.kind, self.policy.slots
        )

    def new_queue(self):
        return Queue(build_policy(self.policy, MACHINE, Sharing.QUOTA, self.limit), MACHINE, self.limit)


# Whole and half seconds, so that ties and exact boundaries are common.
times = st.integers(0, 40).map(lambda halves: halves / 2)
sizes = st.just(ZERO_SIZE) | st.builds(Size, st.integers(1, 4000), st.integers(1, 4096))
policies = st.sampled_from([SEQUENTIAL, UNBOUNDED]) | st.builds(
    PolicySettings, st.just("p"), st.just(PolicyKind.FIXED), st.integers(1, 4)
)
jobs = st.builds(Job, times, times, sizes, st.sampled_from([0, 1]), st.just(0) | times)
streams = st.builds(
    Stream, st.lists(jobs, min_size=1, max_size=12), policies, st.integers(1, 60), st.just(math.inf) | times
)


def play(stream, restart_every_step=False):
    """The stream's journal. Tasks are named by their index."""
    facts, journal, queue, now = [], [], stream.new_queue(), 0

    def expect(event):
        heapq.heappush(facts, (event.at, next(order), event))

    order = iter(range(10**6))
    for index, job in enumerate(stream.jobs):
        expect(e.Scheduled(at=job.known_at, task=str(index), due=job.due, reserves=job.size))
    expect(
        e.Sealed(at=max(job.known_at for job in stream.jobs), last_due=max(job.due for job in stream.jobs))
    )

    for _ in range(1000):
        if restart_every_step:
            queue = stream.new_queue()
            for event in journal:
                queue.apply(event)
        while facts and facts[0][0] <= now:
            journal.append(heapq.heappop(facts)[2])
            queue.apply(journal[-1])
        over = now >= stream.forfeit_at
        for event in queue.close(now, CloseReason.MEMORY_OVERRUN) if over else queue.advance(now):
            journal.append(event)
            if isinstance(event, e.Admitted):
                job = stream.jobs[int(event.task)]
                expect(e.Ended(at=now + job.work, task=event.task, outcome=Outcome.COMPLETED, message=""))
                expect(e.Vacated(at=now + job.work + job.teardown, task=event.task))
        if queue.close_reason:
            return journal + [
                e.Ended(at=now, task=it, outcome=Outcome.TIMED_OUT, message="") for it in queue.active
            ]
        now = min(queue.next_wake(), facts[0][0] if facts else math.inf, stream.forfeit_at)
    raise AssertionError("the stream never closed")


def of_kind(journal, kind):
    return [event for event in journal if isinstance(event, kind)]


@given(streams)
def test_no_task_starts_before_its_release_or_twice(stream):
    released, admitted = set(), set()
    for event in play(stream):
        if isinstance(event, e.Released):
            job = stream.jobs[int(event.task)]
            assert event.at == max(job.due, job.known_at)
            assert event.task not in released
            released.add(event.task)
        if isinstance(event, e.Admitted):
            assert event.task in released - admitted
            assert event.at < stream.limit
            admitted.add(event.task)


@given(streams)
def test_every_task_ends_in_exactly_one_outcome(stream):
    journal = play(stream)
    admitted = {event.task for event in of_kind(journal, e.Admitted)}
    ends = of_kind(journal, e.Ended)
    assert Counter(end.task for end in ends) == Counter(event.task for event in of_kind(journal, e.Scheduled))
    assert all((end.outcome is Outcome.NEVER_STARTED) == (end.task not in admitted) for end in ends)
    assert len(of_kind(journal, e.Closed)) == 1


@given(streams)
def test_slots_and_the_machine_are_never_exceeded_and_never_left_unused(stream):
    journal = play(stream)
    waiting, active, reserved = [], set(), ZERO_SIZE
    for event, following in pairwise(journal):
        match event:
            case e.Closed():
                break
            case e.Released():
                waiting.append(event.task)
            case e.Admitted():
                assert event.task == waiting.pop(0)
                active.add(event.task)
                reserved += stream.jobs[int(event.task)].size
            case e.Ended():
                active.remove(event.task)
            case e.Vacated():
                reserved -= stream.jobs[int(event.task)].size
        assert len(active) <= stream.slots
        assert reserved.fits_in(MACHINE)
        if waiting and following.at > event.at:
            oldest_fits = (reserved + stream.jobs[int(waiting[0])].size).fits_in(MACHINE)
            assert len(active) == stream.slots or not oldest_fits


@given(streams)
def test_a_queue_rebuilt_from_its_journal_decides_the_same(stream):
    assert play(stream, restart_every_step=True) == play(stream)


def test_two_slots_by_hand():
    stream = Stream(
        [Job(0, 10), Job(1, 3), Job(2, 20), Job(3, 1), Job(4, 1)],
        PolicySettings("p", PolicyKind.FIXED, 2),
        11,
    )
    journal = play(stream)
    assert [(event.task, event.at) for event in of_kind(journal, e.Admitted)] == [
        ("0", 0),
        ("1", 1),
        ("2", 4),
        ("3", 10),
    ]
    assert {end.task: end.outcome for end in of_kind(journal, e.Ended)} == {
        "0": "Completed",
        "1": "Completed",
        "2": "TimedOut",
        "3": "Completed",
        "4": "NeverStarted",
    }


def test_a_stream_does_not_idle_for_a_task_due_past_its_limit():
    journal = play(Stream([Job(0, 1), Job(100, 1)], limit=100))
    assert of_kind(journal, e.Closed) == [e.Closed(at=1, reason=CloseReason.ALL_ENDED)]
    assert "not within the time limit" in of_kind(journal, e.Ended)[1].message


def test_an_arrival_due_after_the_last_is_cancelled():
    queue = Stream([]).new_queue()
    queue.apply(e.Scheduled(at=0, task="later", due=9))
    assert queue.advance(0) == []
    queue.apply(e.Sealed(at=1, last_due=5))
    assert [getattr(event, "outcome", None) for event in queue.advance(1)] == [None, Outcome.CANCELLED]


def test_an_arrival_due_after_the_last_is_not_released_however_long_the_last_takes():
    queue = Stream([]).new_queue()
    for event in (
        e.Scheduled(at=0, task="last", due=0),
        e.Scheduled(at=0, task="b", due=9),
        e.Sealed(at=0, last_due=0),
    ):
        queue.apply(event)
    assert [event.task for event in queue.advance(15)] == ["last", "last"]
    assert queue.next_wake() == 100


@pytest.mark.parametrize(
    ("slots", "extra", "admitted", "expected"),
    [(9, 0, False, "ab"), (9, 2, False, "abcd"), (1, 1, False, "ab"), (9, 0, True, ""), (9, 1, True, "c")],
)
def test_pods_are_prewarmed_for_what_fits_the_machine_and_a_few_more(slots, extra, admitted, expected):
    queue = Stream([], UNBOUNDED).new_queue()
    for task, due in {"late": 200, "d": 50, "a": 0, "b": 0, "c": 0}.items():
        queue.apply(e.Scheduled(at=0, task=task, due=due, reserves=Size(2000, 1)))
    if admitted:
        queue.advance(0)
    assert queue.to_prewarm(slots, extra) == list(expected)
    assert "late" not in queue.to_prewarm(slots, 99)
