"""A pod that is started ahead of its trial's turn takes no turn, and costs its trial nothing."""

import pytest

from aos_operator.planning.manifests import validate_manifest
from tests.e2e.bench import WAIT_AT_GATE, selector
from tests.kubectl import eventually
from tests.runs import alone, marker_task


def with_one_ahead(bench):
    """One trial has ended, one is at its gate, and the pod of the last is ready. The last two's tasks."""
    manifest = alone(tasks=[marker_task(name) for name in "abc"])
    _, working, ahead = (it.task for it in validate_manifest(manifest).trials("run"))
    manifest["spec"]["suite"]["tasks"] = [
        marker_task(it, WAIT_AT_GATE if it == working else "true") for it in "abc"
    ]
    bench.kubectl.apply(manifest)
    bench.await_phase(working, "Running")
    eventually(lambda: pods_of(bench, ahead) == ["Running"], "its pod to start")
    return working, ahead


def pods_of(bench, task):
    return [it["status"]["phase"] for it in bench.kubectl.items("pods", "-l", selector(task=task))]


@pytest.mark.long
@pytest.mark.parametrize("event", ["kept waiting", "deleted"])
def test_it_gives_its_room_up_and_waits_on(bench, event):
    working, ahead = with_one_ahead(bench)
    if event == "deleted":
        bench.kubectl("delete", "pod", "-l", selector(task=ahead))
    eventually(lambda: pods_of(bench, ahead) == [], "its pod to go")
    assert [bench.arrivals()[it]["phase"] for it in (working, ahead)] == ["Running", "Pending"]
    bench.open_gate(task=working)
    assert bench.succeeded()["results"][0]["isolatedScore"] == 100
    assert bench.trial(task=ahead)["status"]["retry"] == 0


def test_it_gets_no_turn_while_its_run_is_suspended(bench):
    working, ahead = with_one_ahead(bench)
    bench.change(suspend=True)
    eventually(lambda: pods_of(bench, ahead) == [], "its pod to go", limit=20)
    bench.open_gate(task=working)
    eventually(lambda: bench.status()["message"] == "spec.suspend is set", "the working trial to finish")
    assert "aos-operator.dev/ahead" in bench.trial(task=ahead)["metadata"]["labels"]
    assert (bench.arrivals()[ahead]["phase"], pods_of(bench, ahead)) == ("Pending", [])
    bench.change(suspend=False)
    assert bench.succeeded()["results"][0]["scored"] == 3
