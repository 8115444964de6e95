"""The simulator against cases that can be worked out by hand."""

import random

import pytest

from aos_operator.simulator.recordings import recorded_profiles
from aos_operator.stream import journal
from aos_operator.stream.terms import CloseReason, Outcome
from tests.unit.simulator.simulated import MACHINE, MIB, phase, stream, trials

UNBOUNDED, SEQUENTIAL = {"kind": "Unbounded"}, {"kind": "Sequential"}


def ends(record):
    return {it.id: (it.ended, it.outcome, it.reward) for it in record.tasks.values()}


def test_cores_are_shared_equally_and_a_task_that_wants_little_is_not_slowed():
    _, record = stream({"a": [phase(4, 1)], "b": [phase(8, 1)], "light": [phase(10, 0.2)]}, UNBOUNDED)
    assert [it.ended for it in record.tasks.values()] == pytest.approx([10, 14, 10])
    assert record.usage.cpu_by_second == pytest.approx([1] * 14)


def test_the_limit_cuts_one_task_off_and_the_next_never_starts():
    _, record = stream({name: [phase(6)] for name in "abc"}, SEQUENTIAL, limit="10s", reward=0.5)
    assert ends(record) == {
        "a": (6, "Completed", 0.5),
        "b": (10, "TimedOut", 0),
        "c": (10, "NeverStarted", 0),
    }


def test_a_tasks_own_timeout_can_be_reached_through_contention():
    phases, own = {name: [phase(4, 1)] for name in "ab"}, {"a": {"timeout": "6s"}}
    assert ends(stream(phases, UNBOUNDED, own=own)[1]) == {"a": (6, "TimedOut", 0), "b": (7, "Completed", 1)}


GROWING = {"done": [phase(1)], "large": [phase(10, 0, 900)], "small": [phase(10, 0, 400)]}


def test_forfeit_ends_the_stream_at_the_first_sample_over_the_machine():
    _, record = stream(GROWING, UNBOUNDED)
    assert (record.closed.reason, record.closed.at) == (CloseReason.MEMORY_OVERRUN, 8)
    assert [it.reward for it in record.tasks.values()] == [1, 0, 0]


@pytest.mark.parametrize("kind", ["Sequential", "Adaptive"])
@pytest.mark.parametrize(("seconds", "mebibytes", "reward"), [(2.4, 1100, 1), (2.5, 1100, 0), (0.2, 5000, 0)])
def test_an_overrun_is_judged_alike_under_every_policy(kind, seconds, mebibytes, reward):
    _, record = stream({"a": [phase(seconds, 0, mebibytes)]}, {"kind": kind})
    assert record.tasks["a"].reward == reward


def test_a_recording_that_timed_out_keeps_its_reward_unless_it_is_slowed():
    phases, own = {name: [phase(10.02, 1)] for name in "ab"}, {name: {"timeout": "10s"} for name in "ab"}
    for policy, reward in ((SEQUENTIAL, 1), (UNBOUNDED, 0)):
        _, record = stream(phases, policy, own=own, outcome=Outcome.TIMED_OUT)
        assert [it.reward for it in record.tasks.values()] == [reward] * 2


@pytest.mark.parametrize(("sharing", "last"), [("Pod", "Completed"), ("Container", "OutOfMemory")])
def test_kill_takes_the_container_of_the_largest(sharing, last):
    _, record = stream(GROWING, UNBOUNDED, machine=MACHINE | {"memoryOverrun": "Kill", "sharing": sharing})
    assert [it.outcome for it in record.tasks.values()] == ["Completed", "OutOfMemory", last]


def test_under_quota_a_task_has_its_own_size_and_holds_it_from_admission_until_graded():
    own = {name: {"resources": {"cpu": "500m", "memory": "600Mi"}} for name in "ab"}
    phases = {"a": [phase(4, 1)], "b": [phase(10, 0, 1200)]}
    _, record = stream(
        phases,
        UNBOUNDED,
        machine=MACHINE | {"sharing": "Quota"},
        own=own,
        grading_seconds=3,
        set_up_seconds=1,
    )
    a, b = record.tasks.values()
    assert (a.started, a.ended, b.admitted, b.started) == (0, 8, 11, 11)
    assert (b.ended, b.outcome) == (pytest.approx(16, abs=0.01), "OutOfMemory")


def test_under_quota_a_pod_that_could_not_be_prewarmed_starts_on_the_clock():
    machine = MACHINE | {"sharing": "Quota", "prewarmedPods": 0}
    _, record = stream({it: [phase(4, 0)] for it in "ab"}, {"kind": "Sequential"}, machine=machine)
    assert [(it.admitted, it.started) for it in record.tasks.values()] == [(0, 0), (4, 6)]


@pytest.mark.parametrize("seed", range(15))
def test_no_work_is_lost_and_a_journal_gives_back_the_profile_that_made_it(seed):
    rng = random.Random(seed)
    phases = {
        name: [phase(rng.uniform(0.5, 20), rng.choice([0, 0.3, 1]), rng.randrange(200)) for _ in range(5)]
        for name in "abcd"
    }
    policy = rng.choice([UNBOUNDED, {"kind": "Fixed"}, {"kind": "Adaptive"}])
    simulated = trials(phases, policy, {name: f"{rng.randrange(30)}s" for name in phases})
    work = {name: sum(it.seconds * it.cores for it in its) for name, its in phases.items()}
    journals = [journal.decode(journal.encode(it.events)) for it in simulated]
    (used,) = (events[-2].cpu_seconds for events in journals if events[0].policy)
    assert used == pytest.approx(sum(work.values()), abs=0.01)
    assert all(events[0].simulated for events in journals)

    for name, (profile,) in recorded_profiles("run", journals, includes_pauses=True).by_task.items():
        assert sum(it.seconds for it in profile.phases) == pytest.approx(
            sum(it.seconds for it in phases[name]), abs=0.01
        )
        assert sum(it.seconds * it.cores for it in profile.phases) == pytest.approx(work[name], abs=0.02)
        peak = max(it.memory_bytes for it in phases[name])
        assert max(it.memory_bytes for it in profile.phases) == pytest.approx(peak, abs=MIB)
