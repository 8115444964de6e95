"""Streams whose TaskArrivals the user creates."""

import pytest

from tests.e2e.bench import WAIT_AT_GATE
from tests.kubectl import eventually
from tests.runs import arrival, marker_task, run, workload


def status_of(bench, name, phase="Finished"):
    def look():
        status = bench.kubectl.get("taskarrival", name)["status"]
        return status if status["phase"] == phase else None

    return eventually(look, f"{name} to be {phase}")


@pytest.mark.parametrize("sharing", ["Quota", "Container"])
def test_arrivals_come_in_any_order_before_and_during_the_run(bench, sharing):
    tasks = [marker_task(name) for name in ("a", "b", "late", "end", "unused", "beyond")]
    bench.kubectl.apply(
        arrival("second", "b", after="2s"), arrival("first", "a"), arrival("far", "beyond", after="1h")
    )
    machine = {"sharing": sharing, "cpu": "200m", "memory": "128Mi"}
    bench.kubectl.apply(
        run(tasks=tasks, machine=machine, workloads=[workload("External", "2h")], parallelism=2)
    )
    bench.await_phase("b", "Finished" if sharing == "Quota" else "Grading")

    bench.kubectl.apply(
        arrival("typo", "laet"), arrival("again", "a"), arrival("overdue", "late", after="1s")
    )
    assert "did you mean 'late'" in status_of(bench, "typo")["message"]
    assert "already arrived as first" in status_of(bench, "again")["message"]
    assert bench.status()["phase"] == "Running"
    bench.kubectl.apply(arrival("closing", "end", after="3s", last=True))
    status = bench.succeeded()

    arrivals = bench.arrivals(setting="stream")
    assert arrivals.pop("beyond")["outcome"] == "Cancelled"
    assert {task: it["reward"] for task, it in arrivals.items()} == {"a": 1, "b": 1, "late": 1, "end": 1}
    released = {task: it["releasedSeconds"] for task, it in arrivals.items()}
    # The last two are released together if the operator learns of both at once.
    assert released["a"] < released["b"] < released["late"] <= released["end"]
    assert arrivals["b"]["releasedSeconds"] >= 2
    assert set(bench.arrivals(setting="isolated")) == set(arrivals)
    assert {"scored": 4, "isolatedScore": 100, "streamScore": 100}.items() <= status["results"][0].items()

    bench.kubectl.apply(arrival("afterwards", "unused"))
    assert "after the stream had ended" in status_of(bench, "afterwards")["message"]


def test_a_stream_with_no_last_arrival_ends_at_its_limit(bench):
    tasks = [marker_task("stuck", work=WAIT_AT_GATE), marker_task("behind")]
    manifest = run(
        tasks=tasks,
        machine={"sharing": "Container", "cpu": "100m", "memory": "64Mi"},
        workloads=[workload("External", "4s")],
        policies=[{"kind": "Sequential"}],
        isolated={"enabled": False},
    )
    bench.kubectl.apply(arrival("one", "stuck"), arrival("two", "behind", after="1s"))
    bench.run(manifest)
    assert bench.outcomes() == {"stuck": ("TimedOut", 0), "behind": ("NeverStarted", 0)}


@pytest.mark.smoke
def test_wrecking_the_stream_does_not_shed_the_tasks_still_to_come(bench):
    hog = marker_task("hog", work="head -c 60M /dev/zero > /dev/shm/held; sleep 600")
    manifest = run(
        tasks=[hog, marker_task("later")],
        machine={"sharing": "Container", "cpu": "200m", "memory": "32Mi"},
        workloads=[workload("External", "1h")],
        isolated={"enabled": False},
    )
    for it in manifest["spec"]["suite"]["tasks"]:
        del it["resources"]
    bench.kubectl.apply(arrival("one", "hog"), manifest)
    status_of(bench, "one")
    bench.kubectl.apply(arrival("two", "later", last=True))
    assert bench.succeeded()["results"][0]["scored"] == 2
    assert bench.outcomes() == {"hog": ("OutOfMemory", 0), "later": ("NeverStarted", 0)}
