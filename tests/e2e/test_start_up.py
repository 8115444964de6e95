"""Start-up is not the agent's loss, and one task's broken start costs only that task."""

import pytest

from aos_operator.stream import events as e
from tests.e2e.bench import WAIT_AT_GATE, selector
from tests.e2e.gated import journal_of
from tests.e2e.node_tools import as_root
from tests.kubectl import eventually
from tests.runs import SMALL, arrival, marker_task, run, workload
from tests.task_folders import SANDBOX, harbor_task

STREAM_ONLY = {"policies": [{"kind": "Sequential"}], "isolated": {"enabled": False}}
SLOW_SET_UP = {"kind": "reference", "setup": "sleep 10"}


@pytest.mark.smoke
def test_a_set_up_that_would_not_fit_the_time_limit_is_done_before_the_clock(bench):
    tasks, stream = [marker_task(it) for it in "abc"], [workload(limit="25s")]
    status = bench.run(run(tasks=tasks, agent=SLOW_SET_UP, machine=SMALL, workloads=stream, **STREAM_ONLY))
    assert (status["results"][0]["streamScore"], bench.trial()["status"]["retry"]) == (100, 0)
    order = [type(it) for it in bench.events(e.Prepared | e.ClockStarted)]
    assert order == [e.Prepared] * 3 + [e.ClockStarted]


def test_start_up_that_cannot_be_hidden_is_a_part_of_the_delta_of_its_own(bench):
    manifest = run(
        tasks=[marker_task(it) for it in "ab"],
        agent=SLOW_SET_UP,
        machine=SMALL | {"prewarmedPods": 0},
        workloads=[workload(limit="9s")],
        parallelism=3,
    )
    (row,) = bench.run(manifest)["results"]
    assert (row["delta"], row["deltaParts"]["startUp"], row["deltaParts"]["neverStarted"]) == (-50, -50, 0)
    assert bench.trial(setting="stream")["status"]["retry"] == 0


@pytest.mark.long
def test_a_broken_image_costs_its_own_pair_and_no_try(bench):
    tasks = [marker_task("a"), marker_task("broken", image="localhost:1/missing:1"), marker_task("c")]
    status = bench.run(run(tasks=tasks, machine=SMALL, workloads=[workload()], retries=1, **STREAM_ONLY))
    assert bench.outcomes() == {
        "a": ("Completed", 1),
        "broken": ("InfrastructureError", None),
        "c": ("Completed", 1),
    }
    assert {"streamScore": 100, "scored": 2, "leftOut": 1}.items() <= status["results"][0].items()
    # A pre-warmed pod may also be discarded, with no failure, when other tests fill the node.
    failed = [it.task for it in bench.events(e.PodDiscarded) if it.failure]
    assert (bench.trial()["status"]["retry"], failed) == (0, ["broken"])
    assert "localhost:1/missing:1" in status["message"]


@pytest.mark.parametrize("sharing", ["Quota", "Container"])
def test_a_broken_set_up_costs_its_own_pair_and_no_try(bench, tmp_path, sharing):
    sick = 'healthcheck = {command = "false", interval_sec = 0.1}'
    for name in ("a-broken", "b", "c"):
        harbor_task(tmp_path / name, SANDBOX + sick * (name == "a-broken"))
    manifest = run(machine=SMALL | {"sharing": sharing}, workloads=[workload()], retries=0, **STREAM_ONLY)
    manifest["spec"]["suite"] = {"overrides": SMALL}
    status = bench.run_suite(manifest, tmp_path)
    assert {"streamScore": 100, "scored": 2, "leftOut": 1}.items() <= status["results"][0].items()
    assert "health check exited 1" in bench.arrivals()["a-broken"]["message"]


@pytest.mark.alone
def test_prewarmed_pods_give_way_to_an_admitted_task_that_has_no_room(bench):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "small"}}
    bench.kubectl.apply(quota | {"spec": {"hard": {"pods": "3"}}})
    common = {"machine": SMALL} | STREAM_ONLY
    gated = [marker_task("a", WAIT_AT_GATE), marker_task("b"), marker_task("c")]
    external = [workload("External")]
    bench.kubectl.apply(run("late", [marker_task("x")], workloads=external, **common))
    eventually(
        lambda: (
            bench.kubectl.items("benchmarktrials") and bench.trial("late")["status"]["phase"] == "Running"
        ),
        "its clock",
    )
    bench.kubectl.apply(run(tasks=gated, workloads=[workload(limit="10m")], **common))
    bench.await_phase("a", "Running")
    assert len(bench.kubectl.items("pods", "-l", selector())) == 3

    bench.kubectl.apply(arrival("x", "x", run="late", last=True))
    assert bench.succeeded("late")["results"][0]["streamScore"] == 100
    bench.open_gate(task="a")
    assert bench.succeeded()["results"][0]["streamScore"] == 100
    assert [bench.trial(it)["status"]["retry"] for it in ("run", "late")] == [0, 0]


def test_a_driver_that_starts_over_while_pods_warm_up_loses_no_try(bench):
    agent = {"kind": "reference", "setup": WAIT_AT_GATE}
    bench.kubectl.apply(run(agent=agent, machine=SMALL, workloads=[workload()], retries=0, **STREAM_ONLY))
    eventually(lambda: bench.kubectl.items("pods", "--field-selector=status.phase=Running"), "its pod")
    as_root("chmod", "0", journal_of(bench))
    try:
        bench.open_gate()
        eventually(lambda: "the store failed" in bench.status().get("message", ""), "the failure to show")
    finally:
        as_root("chmod", "644", journal_of(bench))
    assert bench.succeeded()["results"][0]["streamScore"] == 100
