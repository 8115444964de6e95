"""What Adaptive promises, on simulated tasks."""

import random

import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.planning.manifests import validate_manifest
from aos_operator.scoring.waiting import concurrency
from aos_operator.stream import events as e
from aos_operator.stream.terms import CloseReason
from tests.runs import run
from tests.unit.simulator.simulated import MACHINE, phase, stream

ADAPTIVE, INFORMED = {"kind": "Adaptive"}, {"kind": "Adaptive", "useIsolated": True}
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


def test_only_known_peaks_guard_against_a_spike_that_is_quicker_than_a_sample():
    phases = identical_tasks(4, phase(10), phase(0.1, 0, 400), phase(10, 0, 400))
    assert stream(phases, ADAPTIVE)[1].closed.reason is CloseReason.MEMORY_OVERRUN
    _, record = stream(phases, INFORMED)
    assert (record.closed.reason, concurrency(record).peak) == (CloseReason.ALL_ENDED, 2)


@pytest.mark.parametrize("policy", [ADAPTIVE, INFORMED], ids=["blind", "informed"])
@pytest.mark.parametrize("seed", range(10))
def test_the_oldest_always_runs_and_every_decision_has_a_reason(policy, seed):
    _, phases, arrivals = random_workload(seed)
    events, record = stream(phases, policy, arrivals, limit="3h", machine=MACHINE | {"memoryOverrun": "Kill"})
    assert record.closed.reason is CloseReason.ALL_ENDED
    assert all(it.reason for it in decisions(events))
    active = []
    for event in events:
        active += [event.task] if isinstance(event, e.Admitted) else []
        if isinstance(event, e.Paused):
            assert event.task in active[1:]
        if isinstance(event, e.Ended):
            active.remove(event.task)


@pytest.mark.parametrize("policy", [ADAPTIVE, INFORMED], ids=["blind", "informed"])
@pytest.mark.parametrize("seed", range(5))
def test_a_task_that_has_not_arrived_changes_no_decision(policy, seed):
    _, phases, arrivals = random_workload(seed)
    later = phases | {"late": [phase(100, 1, 900)]}, policy, arrivals | {"late": "100s"}
    with_it, without = (
        [it for it in decisions(stream(*arguments)[0]) if it.at < 95]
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


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"machine": QUOTA}, "needs sharing: Pod or Container"),
        ({"isolated": {"enabled": False}}, "needs isolated"),
    ],
)
def test_use_isolated_is_rejected_where_it_could_do_nothing(spec, words):
    with pytest.raises(InvalidInputError, match=words):
        validate_manifest(run(**{"machine": MACHINE, "policies": [INFORMED]} | spec))
