"""A run from apply to delete, and what happens when the cluster lets it down."""

import json

import pytest

from tests.e2e.bench import OPERATOR, WAIT_AT_GATE
from tests.kubectl import eventually
from tests.runs import ROOT, marker_task, run, task, workload

both_machines = pytest.mark.parametrize("sharing", ["Quota", "Container"])


def gated_stream(sharing, **spec):
    defaults = {
        "tasks": [marker_task("gated", work=WAIT_AT_GATE)],
        "machine": {"sharing": sharing, "cpu": "100m", "memory": "64Mi"},
        "workloads": [workload()],
        "isolated": {"enabled": False},
    }
    return run(**defaults | spec)


def event_reasons(bench):
    return {
        event["reason"]
        for event in bench.kubectl.items("events", "--field-selector", "involvedObject.name=run")
    }


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"workloads": [workload(tasks=["gret"])]}, "UnknownTask", "no task 'gret'; did you mean 'greet'?"),
        ({"machine": {"cpu": "50m"}}, "TaskTooLarge", "task 'greet' needs 100m and the machine has 50m"),
    ],
)
def test_a_run_that_cannot_work_fails_at_once_and_says_why(bench, spec, reason, words):
    bench.kubectl.apply(run(tasks=[task("greet")], **spec))
    bench.kubectl("wait", "--for=condition=Failed", "benchmarkrun/run", "--timeout=120s")

    (failed,) = [it for it in bench.status()["conditions"] if it["status"] == "True"]
    assert (failed["reason"], failed["observedGeneration"]) == (reason, 1)
    assert words in failed["message"]
    assert bench.kubectl.items("benchmarktrials,pods") == []
    eventually(lambda: reason in event_reasons(bench), "the Event")


@pytest.mark.smoke
def test_the_example_with_its_own_tasks(bench):
    bench.kubectl("apply", "-f", ROOT / "examples/own-tasks.yaml")
    (row,) = bench.succeeded("own-tasks")["results"]
    assert (row["isolatedScore"], row["streamScore"], row["streamPassRate"]) == (75, 75, 50)

    lines = map(json.loads, bench.system("logs", OPERATOR).splitlines())
    graded = [
        it for it in lines if it.get("namespace") == bench.kubectl.namespace and it["event"] == "task graded"
    ]
    assert (
        sorted((it["run"], it["task"]) for it in graded)
        == [("own-tasks", "greet")] * 2 + [("own-tasks", "sort-and-count")] * 2
    )
    assert len({it["trial"] for it in graded}) == 3


@both_machines
def test_deleting_a_run_removes_all_that_it_made_and_keeps_its_journal(bench, sharing):
    bench.kubectl.apply(gated_stream(sharing))
    bench.await_phase("gated", "Running")
    journal = bench.home.store / bench.store_keys().journal(bench.trial()["metadata"]["name"], 0)

    bench.kubectl("delete", "benchmarkrun", "run")
    eventually(lambda: not bench.kubectl.items("aos,pods,resourcequotas"), "everything to go")
    assert b'"Started"' in journal.read_bytes()


def test_parallelism_is_kept_and_can_be_raised(bench):
    tasks = [task(name, solution=WAIT_AT_GATE) for name in "abc"]
    manifest = run(tasks=tasks, machine={"cpu": "100m", "memory": "64Mi"}, policies=[])

    def running():
        return sum(it["phase"] == "Running" for it in bench.arrivals().values())

    for parallelism in (1, 2):
        manifest["spec"]["parallelism"] = parallelism
        bench.kubectl.apply(manifest)
        eventually(lambda: running() >= parallelism, "trials to start")  # noqa: B023
        assert len(bench.kubectl.items("benchmarktrials")) == parallelism
    assert {it["observedGeneration"] for it in bench.status()["conditions"]} == {2}


@pytest.mark.smoke
@both_machines
def test_a_deleted_pod_is_retried_and_never_scored(bench, sharing):
    bench.kubectl.apply(gated_stream(sharing))
    bench.await_phase("gated", "Running")
    bench.kubectl("delete", "pod", bench.pod_name())

    eventually(lambda: bench.trial()["status"]["retry"] == 1, "the retry")
    bench.await_phase("gated", "Running")
    bench.open_gate()
    bench.succeeded()
    assert bench.outcomes() == {"gated": ("Completed", 1)}
    assert bench.metric("aos_tasks_finished_total") == 1
    assert "TrialRetried" in event_reasons(bench)


def test_a_lost_trial_is_left_out_and_counted(bench):
    # A name under localhost, so that the pull fails without leaving the node.
    tasks = [task("fine"), task("no-image", image="localhost:1/missing:1")]
    status = bench.run(
        run(tasks=tasks, machine={"cpu": "100m", "memory": "64Mi"}, policies=[], retries=1, parallelism=2)
    )

    assert bench.outcomes() == {"fine": ("Completed", 1), "no-image": ("InfrastructureError", None)}
    assert {"isolatedScore": 100, "scored": 1, "leftOut": 1}.items() <= status["results"][0].items()
    assert "localhost:1/missing:1" in status["message"]
    assert bench.trial(task="no-image")["status"]["retry"] == 1
    eventually(lambda: not bench.kubectl.items("pods"), "the pods to go")


def test_a_machine_that_no_node_can_hold_shows_as_waiting(bench):
    bench.kubectl.apply(gated_stream("Container", machine={"sharing": "Container", "cpu": "4000"}))
    bench.kubectl("wait", "--for=condition=Waiting", "benchmarkrun/run", "--timeout=120s")
    assert "Insufficient cpu" in bench.status()["message"]


@pytest.mark.alone
def test_a_full_cluster_never_counts_against_the_agent(bench):
    tasks = [task("huge", resources={"cpu": "4000"})]
    # The clock starts, since the first task has room.
    tasks = [task("small"), *tasks]
    bench.kubectl.apply(gated_stream("Quota", tasks=tasks, machine={"cpu": "4000"}, retries=0))
    status = bench.ended()
    assert status["phase"] == "Failed"
    assert "Insufficient cpu" in status["message"]
    assert bench.outcomes() == dict.fromkeys(["small", "huge"], ("InfrastructureError", None))


def test_an_empty_pool_of_machine_classes_shows_as_a_condition(bench):
    classes = [
        it["metadata"]["name"]
        for it in bench.kubectl.items("priorityclasses", "-l", "app.kubernetes.io/name=aos-operator")
    ]
    bench.kubectl.apply(
        *({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}} for name in classes)
    )
    bench.kubectl.apply(gated_stream("Quota", tasks=[task("a")]))
    bench.kubectl("wait", "--for=condition=Waiting", "benchmarkrun/run", "--timeout=120s")
    assert "machine classes are taken" in bench.status()["message"]

    bench.kubectl("delete", "resourcequota", classes[-1])
    assert bench.succeeded()["results"][0]["streamScore"] == 100


@pytest.mark.alone
def test_streams_outlive_an_absent_operator_or_are_run_again(bench):
    def stream(name, sharing, schedule):
        tasks = [marker_task(it, work="sleep 12" if it == "a" else "true") for it in schedule]
        machine = {"sharing": sharing, "cpu": "200m", "memory": "128Mi"}
        return gated_stream(sharing, name=name, tasks=tasks, machine=machine, workloads=[workload(schedule)])

    runs = {
        "container": stream("container", "Container", {"a": "0s", "b": "12s"}),
        "undelayed": stream("undelayed", "Quota", {"a": "0s", "b": "12s"}),
        "delayed": stream("delayed", "Quota", {"a": "0s", "b": "12s"}),
    }
    # Here `b` has to wait for `a` in any case, and `a` outlasts the outage.
    runs["undelayed"]["spec"]["policies"] = [{"kind": "Sequential"}]
    runs["undelayed"]["spec"]["suite"]["tasks"][0] = marker_task("a", work=WAIT_AT_GATE)
    bench.kubectl.apply(*runs.values())
    for name in runs:
        bench.await_phase("a", "Running", run=name)
    bench.system("scale", OPERATOR, "--replicas=0")
    try:
        pod = bench.pod_name(run="container")
        bench.kubectl(
            "exec",
            pod,
            "-c",
            "proctor",
            "--",
            "sh",
            "-c",
            "until grep -qa PodFinished /proctor/journal; do sleep 1; done; sleep 7",
        )
    finally:
        bench.system("scale", OPERATOR, "--replicas=1")
    bench.await_phase("b", "Queued", run="undelayed")
    bench.open_gate(run="undelayed", task="a")

    for name in runs:
        assert bench.succeeded(name)["results"][0]["streamScore"] == 100
    assert {name: bench.trial(name)["status"]["retry"] for name in runs} == {
        "container": 0,
        "undelayed": 0,
        "delayed": 1,
    }
    assert bench.arrivals("container")["b"]["releasedSeconds"] == pytest.approx(12, abs=1)
