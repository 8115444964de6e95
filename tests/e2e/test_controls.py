"""Steering a campaign: suspend, cancel, retry, reused references, expiry and an early stop."""

import json

import pytest

from aos_operator.stream.events import Opened
from tests.e2e.bench import WAIT_AT_GATE
from tests.kubectl import RefusedError, eventually
from tests.runs import SMALL, alone, marker_task, task, workload

# A name under localhost, so that the pull fails without leaving the node.
NO_IMAGE = "localhost:1/missing:1"


def running_task(bench, run="run"):
    def look():
        return [task for task, it in bench.arrivals(run).items() if it["phase"] == "Running"]

    return eventually(look, "a task to run")[0]


def reused(bench, run, **labels):
    return bench.events(Opened, run, **labels)[0].reused


@pytest.mark.smoke
def test_a_suspended_run_finishes_its_trial_and_starts_no_other(bench):
    bench.kubectl.apply(alone(tasks=[marker_task(name, work=WAIT_AT_GATE) for name in "ab"]))
    first = running_task(bench)
    bench.change(suspend=True)
    eventually(lambda: "1 trial(s) are finishing" in bench.status().get("message", ""), "it to be suspended")
    bench.open_gate()
    eventually(lambda: bench.status()["progress"]["trialsFinished"] == 1, "the trial to finish")
    assert (bench.status()["phase"], bench.outcomes()) == ("Suspended", {first: ("Completed", 1)})
    assert len(bench.kubectl.items("benchmarktrials")) == 1

    bench.change(suspend=False)
    bench.open_gate(task=running_task(bench))
    assert bench.succeeded()["results"][0]["scored"] == 2


@pytest.mark.long
def test_a_cancelled_run_keeps_what_had_finished_and_a_retry_does_only_the_rest(bench):
    manifest = alone(tasks=[marker_task(name, work=WAIT_AT_GATE) for name in "abc"])
    manifest["metadata"]["labels"] = {"aos-operator.dev/campaign": "c"}
    bench.kubectl.apply(manifest)
    bench.open_gate(task=(finished := running_task(bench)))
    bench.await_phase(finished, "Finished")
    stopped = running_task(bench)
    assert "has not ended" in bench.aosctl("retry", "run").stderr

    bench.change(cancel=True)
    bench.kubectl("wait", "--for=condition=Failed", "benchmarkrun/run", "--timeout=120s")
    status = bench.status()
    assert (status["phase"], status["results"][0]["scored"], status["progress"]["trialsLost"]) == (
        "Cancelled",
        1,
        0,
    )
    outcomes = bench.outcomes()
    assert outcomes.pop(finished) == ("Completed", 1)
    # The third is among them if its pod had been started ahead.
    assert stopped in outcomes
    assert set(outcomes.values()) == {("Cancelled", None)}
    eventually(lambda: not bench.kubectl.items("pods"), "its pod to go")
    with pytest.raises(RefusedError, match="cannot go on"):
        bench.change(cancel=False)

    # A retry that copied nothing, to see that the next one looks behind it.
    earlier = {"name": "run", "uid": bench.store_keys().uid}
    bench.kubectl.apply(
        manifest
        | {"metadata": {"name": "idle"}, "spec": manifest["spec"] | {"retryOf": earlier, "suspend": True}}
    )
    eventually(lambda: bench.status("idle")["phase"] == "Suspended", "it to be opened")
    bench.change("idle", cancel=True)
    bench.kubectl("wait", "--for=condition=Failed", "benchmarkrun/idle", "--timeout=120s")
    bench.kubectl("label", "benchmarkrun", "idle", "aos-operator.dev/campaign=c")

    with bench.started_aosctl("retry", "idle", "--name", "again") as retry:
        for _ in range(2):
            bench.open_gate(run="again", task=(going := running_task(bench, "again")))
            bench.await_phase(going, "Finished", run="again")
        assert retry.wait(120) == 0
    assert bench.status("again")["results"][0]["scored"] == 3
    assert {name: reused(bench, "again", task=name) for name in "abc"} == dict.fromkeys("abc", "") | {
        finished: "run"
    }
    assert "nothing to retry" in bench.aosctl("retry", "again").stderr
    board = json.loads(bench.aosctl("report", "--campaign", "c", "--output", "json").stdout)
    assert {it["run"] for it in board["standings"]} == {"again"}


def test_a_retry_grades_again_what_a_separate_grader_failed_on_and_runs_no_agent(bench):
    bench.kubectl("create", "configmap", "grader", "--from-literal=REWARD=nonsense")
    grading = {
        "mode": "Separate",
        "artifacts": ["/workspace/a"],
        "envFrom": [{"configMapRef": {"name": "grader"}}],
    }
    test = 'test -e /workspace/a && echo "$REWARD" > /logs/verifier/reward.txt'
    bench.kubectl.apply(alone(tasks=[task("a", "touch /workspace/a", test)], grading=grading))
    assert "nothing to score" in bench.ended()["message"]
    assert bench.arrivals()["a"]["grade"] == "GraderError"

    bench.kubectl("patch", "configmap", "grader", "-p", json.dumps({"data": {"REWARD": "0.5"}}))
    assert bench.aosctl("retry", "run", "--name", "again").returncode == 0
    assert (bench.outcomes("again"), reused(bench, "again")) == ({"a": ("Completed", 0.5)}, "run")
    assert bench.arrivals("again")["a"]["finishedSeconds"] == bench.arrivals()["a"]["finishedSeconds"]


def test_a_display_name_reaches_reports_and_an_edit_outlives_the_run(bench):
    def described():
        report = json.loads(bench.aosctl("report", "run", "--output", "json").stdout)
        return report["title"], report["authorNotes"]

    bench.kubectl.apply(alone(tasks=[marker_task("a")], displayName="First", notes="Why.", suspend=True))
    eventually(lambda: bench.status()["phase"] == "Suspended", "the run to be stored")
    bench.change(displayName="Second", suspend=False)
    assert described() == ("Second", "Why.")
    bench.succeeded()
    bench.change(displayName="Third", notes=None, ttlAfterFinished="10s")
    eventually(lambda: not bench.kubectl.items("benchmarkruns"), "the run to expire")
    assert described() == ("Third", "")


def test_isolated_trials_are_taken_from_a_run_that_was_alike_even_once_it_has_expired(bench):
    def taking(name, **spec):
        stream = {"workloads": [workload()], "policies": [{"kind": "Adaptive"}]}
        return alone(name, isolated={"from": "first"}, **{"machine": machine, "tasks": tasks} | stream | spec)

    machine, tasks = SMALL | {"sharing": "Container"}, [marker_task("a"), marker_task("b")]
    bench.kubectl.apply(alone("first", tasks=tasks[:1], machine=machine, suspend=True), taking("second"))
    eventually(lambda: "first" in bench.status("second").get("message", ""), "it to wait for the first")
    bench.change("first", suspend=False, ttlAfterFinished="10s")

    assert {"isolatedScore": 100, "streamScore": 100, "scored": 2}.items() <= bench.succeeded("second")[
        "results"
    ][0].items()
    assert [reused(bench, "second", task=name, setting="isolated") for name in "ab"] == ["first", ""]
    eventually(lambda: len(bench.kubectl.items("benchmarkruns")) == 1, "the first to expire")
    bench.kubectl.apply(taking("unlike", agent={"kind": "noop"}), alone("own", isolated={"from": "own"}))
    assert "spec.agent: must be as in the run of isolated.from" in bench.ended("unlike")["message"]
    assert "leads back to this run" in bench.ended("own")["message"]


def test_a_run_whose_trials_all_fail_alike_stops_early(bench):
    bench.kubectl.apply(alone(tasks=[task(f"t{it}", image=NO_IMAGE) for it in range(30)], retries=0))
    status = bench.ended()
    assert (bench.condition("Failed")["reason"], status["progress"]["trialsFinished"]) == ("StoppedEarly", 5)
    assert NO_IMAGE in status["message"]
