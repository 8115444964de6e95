"""Adaptive on real pods. How well it scores is for benchmarks/policies.py."""

import pytest

from aos_operator.stream.events import Ended, Paused, Resumed
from tests.e2e.bench import WAIT_AT_GATE
from tests.runs import marker_task, run, workload
from tests.stand_ins.scripted_work import scripted_task

SHARED = {"sharing": "Container", "cpu": "200m", "memory": "256Mi"}
STREAM_ONLY = {"enabled": False}


@pytest.mark.long
def test_a_pause_saves_a_stream_that_would_overrun_and_costs_the_task_none_of_its_timeout(bench):
    # Each wants over half of the machine. The second would time out if its pause counted.
    first = scripted_task("first", [("wait", 3, 0), ("work", 1.5, 140), ("wait", 22, 0)])
    second = scripted_task("second", [("wait", 3, 0), ("work", 1.5, 140)], timeout="25s")
    bench.run(
        run(
            tasks=[first, second],
            machine=SHARED,
            workloads=[workload()],
            policies=[{"kind": "Unbounded"}, {"kind": "Adaptive"}],
            isolated=STREAM_ONLY,
            parallelism=2,
        )
    )
    assert set(bench.outcomes(policy="unbounded").values()) == {("OutOfMemory", 0)}
    assert set(bench.outcomes(policy="adaptive").values()) == {("Completed", 1)}
    # The first frees its memory a moment before it ends, so a reading can resume the second in between.
    paused, resumed = bench.events(Paused | Resumed, policy="adaptive")
    assert [(type(it), it.task) for it in (paused, resumed)] == [(Paused, "second"), (Resumed, "second")]
    assert resumed.at - paused.at > 22
    assert [it.task for it in bench.events(Ended, policy="adaptive")] == ["first", "second"]

    explained = bench.aosctl("explain", "run", "--task", "second").stdout
    assert "is reserved for the oldest task" in explained
    assert "resumed at" in explained


def test_under_pod_the_smaller_of_two_spikes_waits_for_the_larger(bench):
    # Each of the two wants over half of the machine.
    first = scripted_task("first", [("work", 1, 140), ("wait", 8, 0)])
    second = scripted_task("second", [("wait", 3, 0), ("work", 1.5, 140)])
    bench.run(
        run(
            tasks=[first, second],
            machine=SHARED | {"sharing": "Pod"},
            workloads=[workload()],
            policies=[{"kind": "Unbounded"}, {"kind": "Adaptive"}],
            isolated=STREAM_ONLY,
            parallelism=2,
        )
    )
    assert bench.outcomes(policy="unbounded")["second"] == ("OutOfMemory", 0)
    assert set(bench.outcomes(policy="adaptive").values()) == {("Completed", 1)}
    assert {it.task for it in bench.events(Paused, policy="adaptive")} == {"second"}
    assert "reserved for the largest task" in bench.aosctl("explain", "run", "--task", "second").stdout


@pytest.mark.smoke
def test_under_quota_a_small_task_fills_the_gap_before_a_large_one(bench):
    def sized(name, cpu, work="true"):
        return marker_task(name, work=work, resources={"cpu": cpu, "memory": "64Mi"})

    tasks = [sized("running", "200m", WAIT_AT_GATE), sized("large", "200m"), sized("small", "100m")]
    machine, policies = {"sharing": "Quota", "cpu": "300m", "memory": "256Mi"}, [{"kind": "Adaptive"}]
    bench.kubectl.apply(
        run(
            tasks=tasks,
            machine=machine,
            workloads=[workload(limit="30m")],
            policies=policies,
            isolated=STREAM_ONLY,
        )
    )
    bench.await_phase("small", "Finished")
    bench.await_phase("running", "Running")
    assert "it reserves 0.2 CPU and 64 MiB, and only" in bench.arrivals()["large"]["message"]
    bench.open_gate(task="running")
    assert bench.succeeded()["results"][0]["streamScore"] == 100
    assert bench.trial()["status"]["retry"] == 0
