"""The machine's limits hold, and its readings are true."""

import pytest

from aos_operator.stream.events import Closed, Sampled, SandboxReady, Started
from tests.e2e.bench import WAIT_AT_GATE
from tests.kubectl import RefusedError, eventually
from tests.runs import arrival, marker_task, run, task, workload

STREAM_ONLY = {"enabled": False}


def hold_memory(mebibytes, seconds=600):
    return f"python3 -c 'import time; held = b\"x\" * ({mebibytes} << 20); time.sleep({seconds})' || exit"


def test_the_api_server_refuses_a_pod_beyond_the_quota(bench):
    bench.kubectl.apply(
        run(
            tasks=[
                task("holder", solution=WAIT_AT_GATE),
                task("other", resources={"cpu": "50m", "memory": "32Mi"}),
            ],
            machine={"sharing": "Quota", "cpu": "150m", "memory": "128Mi", "prewarmedPods": 0},
            workloads=[workload("External", limit="2h")],
            isolated=STREAM_ONLY,
        ),
        arrival("holder", "holder"),
    )
    bench.await_phase("holder", "Running")
    (quota,) = bench.kubectl.items("resourcequotas")
    # The machine, and two proctors of 20m and 64Mi.
    assert quota["spec"]["hard"] == {"pods": "2", "requests.cpu": "190m", "requests.memory": "256Mi"}

    def pod(cpu, **spec):
        resources = {"requests": {"cpu": cpu, "memory": "32Mi"}}
        containers = [{"name": "c", "image": "aos-operator/sandbox:local", "resources": resources}]
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "extra"},
            "spec": {"containers": containers} | spec,
        }

    machine_class, dry_run = quota["metadata"]["name"], ["--dry-run=server"]
    with pytest.raises(RefusedError, match=f"exceeded quota: {machine_class}"):
        bench.kubectl.apply(pod("71m", priorityClassName=machine_class), flags=dry_run)
    bench.kubectl.apply(pod("70m", priorityClassName=machine_class), flags=dry_run)
    bench.kubectl.apply(pod("1"), flags=dry_run)  # other pods in the namespace are none of its business


@pytest.mark.parametrize("sharing", ["Quota", "Container"])
def test_busy_tasks_get_no_more_cpu_than_the_machine_has(bench, sharing):
    burn = "for core in 1 2; do timeout 6 sh -c 'while :; do :; done' & done; wait"
    status = bench.run(
        run(
            tasks=[task("burn", solution=burn, resources={"cpu": "200m", "memory": "64Mi"}), task("waits")],
            machine={"sharing": sharing, "cpu": "200m", "memory": "128Mi"},
            workloads=[workload()],
            policies=[{"kind": "Sequential"}],
            isolated=STREAM_ONLY,
        )
    )
    (started,) = (it for it in bench.events(Started) if it.task == "burn")
    (ready,) = (it for it in bench.events(SandboxReady) if it.pod == started.pod)
    assert ready.readings in ("cgroup-v1", "cgroup-v2")
    first, *_, last = [sample for sample in bench.events(Sampled) if sample.pod == ready.pod]
    cores = (last.cpu_seconds - first.cpu_seconds) / (last.at - first.at)
    assert 0.1 < cores < 0.215
    if sharing == "Container":  # under Quota the median also covers two pods' start-up
        assert status["results"][0]["cpuWhileWaitingPercent"] > 50


def memory_run(sharing, overrun, hog):
    tasks = [marker_task("before"), marker_task("hog", work=hog), marker_task("after")]
    return run(
        tasks=tasks,
        machine={"sharing": sharing, "cpu": "200m", "memory": "64Mi", "memoryOverrun": overrun},
        workloads=[workload()],
        policies=[{"kind": "Sequential"}],
        isolated=STREAM_ONLY,
    )


@pytest.mark.smoke
@pytest.mark.parametrize(
    "hog",
    [
        pytest.param(hold_memory(100), id="anonymous"),
        pytest.param(f"head -c 50M /dev/zero > /dev/shm/held; {hold_memory(20)}", id="shared"),
    ],
)
def test_forfeit_stops_the_trial_and_grades_what_had_finished(bench, hog):
    status = bench.run(memory_run("Container", None, hog))

    assert status["machine"]["memoryOverrun"] == "Forfeit"
    assert bench.outcomes() == {
        "before": ("Completed", 1),
        "hog": ("OutOfMemory", 0),
        "after": ("NeverStarted", 0),
    }
    assert "over the machine's 64 MiB" in bench.arrivals()["hog"]["message"]
    events = bench.events(Sampled | Closed)
    (closed,) = bench.events(Closed)
    first_over = next(it for it in events if it != closed and it.memory_bytes > 64 * 2**20)
    assert events[events.index(first_over) + 1] == closed
    assert bench.arrivals()["hog"]["finishedSeconds"] == pytest.approx(closed.at, abs=0.1)


def test_forfeit_does_not_count_the_page_cache(bench):
    bench.run(memory_run("Container", "Forfeit", "head -c 150M /dev/zero > /workspace/big; sleep 2"))
    assert set(bench.outcomes().values()) == {("Completed", 1)}


@pytest.mark.parametrize(
    ("sharing", "after"),
    [("Quota", ("Completed", 1)), ("Pod", ("Completed", 1)), ("Container", ("NeverStarted", 0))],
)
def test_a_kill_for_memory_ends_the_container_on_either_cgroup_version(bench, sharing, after):
    """The hog's agent would carry on and pass if only its largest process were killed."""
    bench.run(memory_run(sharing, "Kill", f"sleep 5; ({hold_memory(100)})"))

    assert bench.outcomes() == {"before": ("Completed", 1), "hog": ("OutOfMemory", 0), "after": after}
    assert max(sample.memory_bytes for sample in bench.events(Sampled)) <= 64 * 2**20
    assert bench.trial()["status"]["retry"] == 0


def test_writing_past_the_storage_limit_is_the_agents_fault(bench):
    bench.run(
        run(
            tasks=[task("filler", solution="head -c 60M /dev/zero > /workspace/big; sleep 600")],
            machine={"cpu": "100m", "memory": "128Mi", "storage": "32Mi"},
            policies=[],
        )
    )
    assert bench.outcomes() == {"filler": ("OutOfDisk", 0)}
    assert bench.trial()["status"]["retry"] == 0


def test_metrics_follow_a_running_stream(bench):
    busy = f"timeout 300 sh -c 'while :; do :; done' & ({hold_memory(32)}) & {WAIT_AT_GATE}"
    bench.kubectl.apply(
        run(
            tasks=[task("busy", solution=busy), task("b"), task("c")],
            machine={"sharing": "Container", "cpu": "100m", "memory": "128Mi"},
            workloads=[workload(tier="heavy")],
            policies=[{"kind": "Sequential"}],
            isolated=STREAM_ONLY,
        )
    )
    eventually(
        lambda: 0.25 < (bench.metric("aos_memory_utilisation_ratio") or 0) < 0.45, "32 of 128 MiB to show"
    )
    eventually(lambda: 0.85 < bench.metric("aos_core_utilisation_ratio") < 1.15, "a busy machine to show")
    labels = {
        "run": "run",
        "policy": "sequential",
        "tier": "heavy",
        "trial": bench.trial()["metadata"]["name"],
    }
    assert bench.metric("aos_queue_depth", **labels) == 2
    assert bench.metric("aos_tasks_running", **labels) == 1
    assert bench.arrivals()["b"]["message"] == "waiting for a slot under policy sequential"

    bench.open_gate()
    bench.succeeded()
    assert [sample for sample in bench.metrics() if "trial" in sample.labels] == []
    assert bench.metric("aos_tasks_finished_total", outcome="Completed") == 3
    bench.kubectl("delete", "benchmarkrun", "run")
    eventually(lambda: not bench.metrics(), "the run's series to go")
