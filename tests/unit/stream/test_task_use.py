"""What a policy is shown of each task's own use."""

import pytest

from aos_operator.stream import events as e
from aos_operator.stream.policies.adaptive.measured import Measured
from aos_operator.stream.policies.unbounded import Unbounded
from aos_operator.stream.queue import Queue
from aos_operator.stream.task_use import Reading, TaskUse
from aos_operator.stream.terms import SAMPLE_PERIOD, ZERO_SIZE, Outcome, Size
from tests.unit.simulator.simulated import MACHINE, MIB, phase, stream


class Watcher(Unbounded):
    def take_reading(self, view, cpu_seconds, memory_bytes):
        self.use = dict(view.use)


def queue_of_two(reserves=ZERO_SIZE):
    """Task `a` is due at 1 s, and `b` at 50 s."""
    queue = Queue(policy := Watcher(), Size(2000, 2000), 100)
    for task, due in (("a", 1), ("b", 50)):
        queue.apply(e.Scheduled(at=0, task=task, due=due, reserves=reserves))
    return queue, policy


def sample(at, cpu_seconds=0, memory_bytes=0, pod=""):
    return e.Sampled(at=at, pod=pod, cpu_seconds=cpu_seconds, memory_bytes=memory_bytes)


def test_only_an_active_task_is_shown_and_without_its_set_up():
    queue, policy = queue_of_two()
    queue.apply_sample(sample(0.5), {"a": Reading(7, 10), "b": Reading(9, 20)})
    assert policy.use == {}
    queue.advance(1)
    queue.apply_sample(sample(2), {"a": Reading(7.5, 30), "b": Reading(9, 20)})
    assert policy.use == {"a": TaskUse(2, 0.5, 0.5, 30)}
    queue.apply_sample(sample(2.1), {"a": Reading(7.75, 40)})
    assert policy.use == {"a": TaskUse(2.1, 0.75, 0.5, 40)}, "a tenth of a second is too short for a rate"
    queue.apply(e.Ended(at=3, task="a", outcome=Outcome.COMPLETED, message=""))
    queue.apply_sample(sample(3), {"a": Reading(8, 0)})
    assert policy.use == {}


@pytest.mark.parametrize(("reserves", "use"), [(Size(1, 1), {"a": TaskUse(3, 1, 1, 6)}), (ZERO_SIZE, {})])
def test_a_pods_samples_are_its_tasks_only_under_quota(reserves, use):
    queue, policy = queue_of_two(reserves)
    queue.advance(1)
    queue.apply(e.Started(at=1, task="a", pod="p"))
    for event in (sample(2, 4, 5, "p"), sample(3, 5, 6, "p"), sample(3, 9, 9, "another")):
        queue.apply(event)
    assert policy.use == use


@pytest.mark.parametrize("sharing", ["Pod", "Container"])
def test_the_simulator_reads_tasks_only_under_pod_and_when_a_proctor_would(sharing, monkeypatch):
    seen, take_reading = [], Measured.take_reading

    def watch(policy, view, *totals):
        seen.append(dict(view.use))
        take_reading(policy, view, *totals)

    monkeypatch.setattr(Measured, "take_reading", watch)
    phases = {"a": [phase(0, 0, 20), phase(10.2, 0.5, 20)], "b": [phase(10.2, 0.1)]}
    stream(phases, {"kind": "Adaptive"}, machine=MACHINE | {"sharing": sharing})
    if sharing == "Container":
        assert seen
        assert not any(seen)
    else:
        assert seen[-1]["a"] == pytest.approx(TaskUse(10, 5, 0.5, 20 * MIB))
        assert seen[-1]["b"] == pytest.approx(TaskUse(10, 1, 0.1, 0))
        assert all(it.at % SAMPLE_PERIOD == 0 for use in seen for it in use.values())
