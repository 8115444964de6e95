"""What Adaptive promises, on simulated tasks."""

import random

import pytest

from aos_operator.scoring.waiting import concurrency
from aos_operator.stream import events as e
from aos_operator.stream.terms import CloseReason
from tests.unit.simulator.simulated import MACHINE, phase, stream

ADAPTIVE = {"kind": "Adaptive"}
POD = MACHINE | {"sharing": "Pod"}
SPIKE = phase(10, 0.2, 450), phase(10, 0, 450)
QUOTA = MACHINE | {"sharing": "Quota"}


def identical_tasks(count, *phases):
    return {f"t{number}": list(phases) for number in range(count)}


def random_workload(seed):
    rng = random.Random(seed)
    phases = {
        f"t{number}": [phase(rng.uniform(1, 30), rng.choice([0, 0, 1]), rng.randrange(300)) for _ in range(4)]
        for number in range(12)
    }
    return rng, phases, {name: f"{rng.randrange(60)}s" for name in phases}


def decisions(events):
    return [it for it in events if isinstance(it, e.Admitted | e.Held | e.Paused | e.Resumed)]


def test_it_gradually_admits_many_tasks_that_wait_but_few_that_compute():
    events, waiting = stream(identical_tasks(20, phase(600, 0.01, 10)), ADAPTIVE)
    assert 2 < sum(it.at == 0 for it in events if isinstance(it, e.Admitted)) <= 6
    assert concurrency(waiting).peak > 10
    _, computing = stream(identical_tasks(40, phase(3), phase(20, 1, 10)), ADAPTIVE)
    assert concurrency(computing).peak <= 6
    assert computing.working_seconds < 1.05 * 40 * 20


def test_it_starts_nothing_near_the_limit_that_would_cost_a_running_task_its_finish():
    events, record = stream(identical_tasks(30, phase(5), phase(50, 1)), ADAPTIVE)
    assert sum(it.outcome == "TimedOut" for it in record.tasks.values()) <= 2
    assert any("left" in it.reason for it in events if isinstance(it, e.Held))


def test_pausing_the_newest_saves_a_stream_that_would_overrun():
    phases = identical_tasks(4, phase(10), phase(10, 0.2, 400), phase(10, 0, 400))
    assert stream(phases, {"kind": "Unbounded"})[1].closed.reason is CloseReason.MEMORY_OVERRUN
    events, record = stream(phases, ADAPTIVE)
    assert [it.reward for it in record.tasks.values()] == [1] * 4
    assert [it.task for it in events if isinstance(it, e.Paused)][:3] == ["t3", "t2", "t1"]


def test_under_pod_spikes_take_turns():
    phases = identical_tasks(4, phase(10), phase(20, 0.2, 300), phase(10, 0, 300))
    assert stream(phases, {"kind": "Unbounded"}, machine=POD)[1].closed.reason is CloseReason.MEMORY_OVERRUN
    events, record = stream(phases, ADAPTIVE, machine=POD)
    assert [it.reward for it in record.tasks.values()] == [1] * 4
    assert "t3" in {it.task for it in events if isinstance(it, e.Paused)}


def test_under_pod_the_largest_task_runs_and_not_the_oldest():
    phases = {"old": [phase(15), *SPIKE], "young": [phase(10, 0.2, 700), phase(20, 0, 700)]}
    events, record = stream(phases, ADAPTIVE, machine=POD)
    assert [it.task for it in events if isinstance(it, e.Paused)] == ["old"]
    assert [it.reward for it in record.tasks.values()] == [1, 1]


def test_under_pod_a_spike_waits_at_its_start_and_not_half_way():
    phases = {f"t{it}": [phase(start), *SPIKE] for it, start in enumerate((0, 10, 11))}
    phases["t0"] = [phase(10, 0.2, 450), phase(50, 0, 450)]
    events, _ = stream(phases, ADAPTIVE, machine=POD)
    assert next((it.task, it.at) for it in events if isinstance(it, e.Paused)) == ("t2", 12.5)


def test_under_pod_no_task_starts_in_room_that_a_spike_is_promised():
    phases = {"t0": [phase(10, 0.2, 450), phase(50, 0, 450)], "t1": [phase(10), *SPIKE], "late": [phase(1)]}
    _, record = stream(phases, ADAPTIVE, {"t0": "0s", "t1": "0s", "late": "13s"}, machine=POD)
    assert record.tasks["late"].admitted > 20


def test_under_pod_quiet_tasks_are_paused_once_spikes_are_known_to_outrun_a_sample():
    def quick_spike(start):
        return [phase(start), phase(0.2, 0, 400), phase(10, 0, 400)]

    _, record = stream({f"t{it}": quick_spike(5 + it) for it in range(4)}, ADAPTIVE, machine=POD)
    assert [it.reward for it in record.tasks.values()] == [1] * 4


def test_under_pod_the_reserve_outlasts_any_number_of_quiet_tasks():
    phases = {f"quiet{it}": [phase(1)] for it in range(30)} | identical_tasks(4, phase(10), *SPIKE)
    _, record = stream(phases, ADAPTIVE, machine=POD)
    assert record.closed.reason is CloseReason.ALL_ENDED


def test_under_pod_an_estimate_of_demand_does_not_leave_the_cpu_idle():
    phases = identical_tasks(2, phase(300, 1), phase(600)) | {"late": [phase(10)]}
    arrivals = {"t0": "0s", "t1": "0s", "late": "610s"}
    on_pod, on_container = (stream(phases, ADAPTIVE, arrivals, machine=it)[1] for it in (POD, MACHINE))
    assert on_pod.tasks["late"].admitted < 620 < on_container.tasks["late"].admitted


def test_under_pod_tasks_that_have_only_waited_are_admitted_slowly():
    events, record = stream(identical_tasks(20, phase(900)), ADAPTIVE, machine=POD)
    assert any("few have shown" in it.reason for it in events if isinstance(it, e.Held))
    assert sum(it.at < 200 for it in events if isinstance(it, e.Admitted)) <= 7
    assert concurrency(record).peak == 20


@pytest.mark.parametrize("seed", range(10))
def test_under_pod_some_task_always_runs_and_every_decision_has_a_reason(seed):
    _, phases, arrivals = random_workload(seed)
    events, record = stream(phases, ADAPTIVE, arrivals, limit="3h", machine=POD)
    assert record.closed.reason is CloseReason.ALL_ENDED
    assert all(it.reason for it in decisions(events))


@pytest.mark.parametrize("seed", range(10))
def test_the_oldest_always_runs_and_every_decision_has_a_reason(seed):
    _, phases, arrivals = random_workload(seed)
    events, record = stream(
        phases, ADAPTIVE, arrivals, limit="3h", machine=MACHINE | {"memoryOverrun": "Kill"}
    )
    assert record.closed.reason is CloseReason.ALL_ENDED
    assert all(it.reason for it in decisions(events))
    active = []
    for event in events:
        active += [event.task] if isinstance(event, e.Admitted) else []
        if isinstance(event, e.Paused):
            assert event.task in active[1:]
        if isinstance(event, e.Ended):
            active.remove(event.task)


@pytest.mark.parametrize("machine", [MACHINE, POD], ids=["Container", "Pod"])
@pytest.mark.parametrize("seed", range(5))
def test_a_task_that_has_not_arrived_changes_no_decision(machine, seed):
    _, phases, arrivals = random_workload(seed)
    later = phases | {"late": [phase(100, 1, 900)]}, ADAPTIVE, arrivals | {"late": "100s"}
    with_it, without = (
        [it for it in decisions(stream(*arguments, machine=machine)[0]) if it.at < 95]
        for arguments in (later, (phases | {"late": [phase(1)]}, *later[1:]))
    )
    assert with_it
    assert with_it == without


@pytest.mark.parametrize("seed", range(30))
def test_under_quota_no_task_waits_past_the_end_of_all_that_were_released_before_it(seed):
    rng, phases, arrivals = random_workload(seed)
    own = {
        name: {"resources": {"cpu": f"{rng.choice([100, 200, 500, 900])}m", "memory": "300Mi"}}
        for name in phases
    }
    events, record = stream(
        phases, ADAPTIVE, arrivals, limit="3h", machine=QUOTA, own=own, grading_seconds=40
    )
    clear_by = 0
    for task in (record.tasks[it.task] for it in events if isinstance(it, e.Released)):
        assert task.admitted <= max(task.released, clear_by) + 0.001
        clear_by = max(clear_by, task.ended + 40)


def test_under_quota_a_small_task_goes_ahead_only_if_it_leaves_capacity_for_the_large_one():
    sizes = {"running": 500, "large": 700, "too-wide": 400, "small": 300}
    own = {name: {"resources": {"cpu": f"{cpu}m", "memory": "64Mi"}} for name, cpu in sizes.items()}
    events, _ = stream({name: [phase(10)] for name in sizes}, ADAPTIVE, machine=QUOTA, own=own)
    order = [(it.task, it.at) for it in events if isinstance(it, e.Admitted)]
    assert order == [("running", 0), ("small", 0), ("large", 10), ("too-wide", 20)]
