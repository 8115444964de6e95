"""The preflight on real pods: what it leaves out, what it refuses, and what it costs."""

import json

import pytest

from aos_operator import sdk
from aos_operator.stream.events import Scheduled
from tests.e2e.bench import OPERATOR, WAIT_AT_GATE, selector
from tests.e2e.node_tools import allow_everything
from tests.e2e.processes import kill_container
from tests.kubectl import eventually
from tests.runs import SMALL, alone, arrival, marker_task, run, task, workload
from tests.stand_ins import server_pod, timed_model_pod
from tests.stand_ins.scripted_agent import with_script
from tests.task_folders import harbor_task

CONTAINER = {"sharing": "Container"} | SMALL
OFFLINE = task("offline", test="echo 'curl: (6) Could not resolve host'; false")
NO_SOLUTION = {name: it for name, it in task("open").items() if name != "solution"}
# It does the work of any marker_task.
SOLVER = {"kind": "command", "command": "touch /workspace/$AOS_TASK_ID"}


def counts(status):
    return {name: status["preflight"][name] for name in ("proven", "unproven", "leftOut", "trialsRun")}


def writer(name):
    return task(name, solution=f"echo {name} > /tmp/out", test=f"grep -qx {name} /tmp/out")


def proof_pods(bench, name="run"):
    return bench.kubectl.items("pods", "-l", selector(name, setting="proof"))


def await_gate(bench, name="run"):
    def look():
        return [it for it in proof_pods(bench, name) if it["status"]["phase"] == "Running"]

    return eventually(look, "a proof's pod to run")[0]


@pytest.mark.smoke
def test_a_task_that_cannot_pass_is_left_out_and_a_second_run_pays_nothing(bench):
    tasks = [marker_task("good"), OFFLINE, NO_SOLUTION]
    spec = {"tasks": tasks, "agent": SOLVER, "preflight": True, "parallelism": 3}
    status = bench.run(alone(**spec))

    assert counts(status) == {"proven": 1, "unproven": 1, "leftOut": 1, "trialsRun": 3}
    (left_out,) = status["preflight"]["leftOutTasks"]
    assert left_out["task"] == "offline"
    assert "Could not resolve host" in left_out["reason"]
    assert "network.mode" in left_out["fix"]
    assert status["preflight"]["unprovenTasks"] == [{"task": "open", "reason": "it has no solution"}]
    assert bench.outcomes() == {"good": ("Completed", 1), "open": ("Completed", 1)}
    assert (status["progress"]["trials"], status["results"][0]["isolatedScore"]) == (2, 100)
    assert bench.metric("aos_tasks_finished_total") == 2

    refused = alone("subset", **spec | {"agent": {"kind": "noop"}, "tasks": [OFFLINE]})
    bench.kubectl.apply(refused)
    status = bench.ended("subset")
    assert counts(status) == {"proven": 0, "unproven": 0, "leftOut": 1, "trialsRun": 0}
    assert bench.condition("Failed", "subset")["reason"] == "PreflightFailed"


def test_a_task_whose_answer_a_neighbour_overwrites_is_in_neither_setting_nor_in_a_retry(bench, tmp_path):
    manifest = run(
        tasks=[writer("first"), writer("second"), marker_task("third")],
        machine=CONTAINER,
        workloads=[workload({"first": "0s", "second": "1s", "third": "2s"})],
        preflight=True,
        parallelism=3,
    )
    (tmp_path / "run.yaml").write_text(json.dumps(manifest))
    done = bench.aosctl("run", tmp_path / "run.yaml")

    assert done.returncode == 0, done.stderr
    assert (
        "Left out first: its solution scores 1 alone, but with the other tasks of workload w" in done.stderr
    )
    assert "machine.sharing to Pod" in done.stderr
    status = bench.status()
    assert [(it["scored"], it["delta"]) for it in status["results"]] == [(2, 0)]
    assert set(bench.outcomes(setting="isolated")) == {"second", "third"}
    assert [(it.task, it.due) for it in bench.events(Scheduled, setting="stream")] == [
        ("second", 1),
        ("third", 2),
    ]
    assert (
        "Preflight: its solution scores 1 alone" in bench.aosctl("explain", "run", "--task", "first").stdout
    )

    assert bench.aosctl("fetch", "run", "--to", tmp_path / "fetched").returncode == 0
    report = sdk.report(tmp_path / "fetched")
    assert [it.to_json() for it in report.results] == status["results"]
    assert [it.task for it in report.preflight.left_out] == ["first"]

    assert bench.aosctl("prune", "--proofs").returncode == 0
    retry = {"retryOf": {"name": "run", "uid": bench.store_keys().uid}}
    again = bench.run(manifest | {"metadata": {"name": "again"}, "spec": manifest["spec"] | retry})
    assert counts(again) == {"proven": 2, "unproven": 0, "leftOut": 1, "trialsRun": 0}
    assert again["results"] == status["results"]


def test_on_a_pod_machine_files_are_a_tasks_own_but_a_port_is_not(bench, tmp_path):
    for name in "abc":
        port = 8123 + (name == "c")
        serve = f"mkdir /tmp/www; cd /tmp/www; echo {name} > who; python3 -m http.server {port} &>/dev/null &"
        ask = f"import urllib.request as u; print(u.urlopen('http://127.0.0.1:{port}/who').read())"
        ready = f"until (exec 3<>/dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.1; done"
        harbor_task(
            tmp_path / name, solution=f"{serve}\n{ready}", test=f'python3 -c "{ask}" | grep -q "^b.{name}"'
        )
    spec = {"machine": {"sharing": "Pod", "cpu": "500m", "memory": "256Mi"}, "isolated": {"enabled": False}}
    status = bench.run_suite(run(workloads=[workload()], preflight=True, parallelism=2, **spec), tmp_path)

    (left_out,) = status["preflight"]["leftOutTasks"]
    assert (left_out["task"], "the same port" in left_out["fix"]) == ("b", True)
    assert bench.outcomes() == dict.fromkeys("ac", ("Completed", 1))


def test_a_run_whose_tasks_mostly_fail_is_refused_until_they_are_proven_again(bench):
    gated = [task(name, test='test "$OPEN" = yes') for name in "ab"]
    spec = {"tasks": gated, "grading": {"envFrom": [{"configMapRef": {"name": "gate"}}]}, "preflight": True}
    bench.kubectl("create", "configmap", "gate", "--from-literal=OPEN=no")
    bench.kubectl.apply(alone(**spec, parallelism=2))
    status = bench.ended()
    assert status["phase"] == "Failed"
    assert "2 of 2 tasks cannot be passed here, such as 'a': its solution scores 0" in status["message"]
    assert bench.kubectl.items("benchmarktrials") == []

    bench.kubectl("patch", "configmap", "gate", "-p", '{"data": {"OPEN": "yes"}}')
    assert bench.aosctl("prune", "--proofs").returncode == 0
    assert counts(bench.run(alone("again", **spec, parallelism=2)))["proven"] == 2


def test_a_model_gets_no_request_until_the_proof_has_ended_which_a_lost_pod_only_delays(bench):
    manifest = alone(
        tasks=[task("a", solution=WAIT_AT_GATE)],
        agent=with_script("ask()"),
        model=timed_model_pod.start(bench.kubectl),
    )
    del manifest["spec"]["preflight"]
    bench.kubectl.apply(manifest)
    first = await_gate(bench)["metadata"]["name"]
    bench.kubectl("delete", "pod", first, "--grace-period=0", "--force")
    second = await_gate(bench)

    assert second["metadata"]["name"] != first
    assert (bench.status()["phase"], bench.kubectl.items("benchmarktrials")) == ("Pending", [])
    assert "POST" not in bench.kubectl("logs", server_pod.NAME)
    bench.open_gate(setting="proof")
    status = bench.succeeded()
    assert (counts(status)["proven"], status["model"]["turns"]) == (1, 1)
    assert "POST" in bench.kubectl("logs", server_pod.NAME)


def judged(name):
    gif = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
    checks = [{"name": "looks", "judge": {"path": "a.gif", "question": "Is it blank?"}}]
    return task(name, solution=f"echo {gif} | base64 -d > a.gif", test=None, checks=checks)


def test_a_judge_is_charged_to_the_budget_and_its_outage_leaves_no_task_out(bench):
    # The scripted model answers neither yes nor no, so each trial and each control costs a dollar or more.
    model = timed_model_pod.start(bench.kubectl)
    tasks = [judged("judged"), task("a"), task("b")]
    spec = {"tasks": tasks, "agent": SOLVER, "model": model, "preflight": True}
    bench.kubectl.apply(alone("paid", **spec, grading={"judge": model}, budget={"usd": 0.5}))
    bench.kubectl.apply(alone("down", **spec, grading={"judge": model | {"name": "absent"}}, parallelism=2))

    eventually(lambda: bench.status("paid")["phase"] == "Suspended", "the budget to be spent", limit=120)
    status = bench.status("paid")
    assert (status["preflight"]["costUsd"] >= 1, "model" in status) == (True, False)
    assert "budget.usd is spent" in status["message"]

    status = bench.succeeded("down")
    assert (counts(status)["leftOut"], counts(status)["proven"]) == (0, 2)
    assert "a fault prevented its proof" in status["preflight"]["unprovenTasks"][0]["reason"]


def test_runs_that_are_applied_together_share_each_proof(bench):
    subsets = {"one": "abc", "two": "bcd"}
    for name, tasks in subsets.items():
        bench.kubectl.apply(alone(name, tasks=list(map(marker_task, tasks)), preflight=True, parallelism=2))
    found = [counts(bench.succeeded(name)) for name in subsets]
    assert [it["proven"] for it in found] == [3, 3]
    assert sum(it["trialsRun"] for it in found) == 4


def test_a_cluster_that_would_refuse_every_trial_fails_the_first_proof_with_its_own_reason(bench):
    allow_everything(bench.kubectl)
    tasks = list(map(task, "abc"))
    bench.kubectl.apply(alone(tasks=tasks, network={"requireEnforcement": True}, preflight=True))
    assert counts(bench.ended())["trialsRun"] == 1
    assert bench.condition("Failed")["reason"] == "NetworkNotEnforced"


def test_a_proof_obeys_suspend_and_cancel(bench):
    tasks = [task(name, solution=WAIT_AT_GATE) for name in "abc"]
    bench.kubectl.apply(alone(tasks=tasks, preflight=True))
    await_gate(bench)
    bench.change(suspend=True)
    eventually(lambda: bench.status()["phase"] == "Suspended", "the run to be suspended")
    bench.open_gate(setting="proof")
    eventually(lambda: counts(bench.status())["proven"] == 1, "the running proof to end")
    assert proof_pods(bench) == []

    bench.change(suspend=False)
    await_gate(bench)
    bench.change(cancel=True)
    eventually(lambda: bench.status()["phase"] == "Cancelled", "the run to be cancelled")
    eventually(lambda: not proof_pods(bench), "its pod to go")


def test_an_arrival_of_a_task_whose_set_up_is_broken_is_refused(bench):
    broken = task("broken", files={"/proc/input": "text"})
    bench.kubectl.apply(arrival("first", "good"))
    bench.kubectl.apply(arrival("second", "broken", last=True))
    external = {"workloads": [workload("External")], "isolated": {"enabled": False}, "machine": CONTAINER}
    status = bench.run(run(tasks=[marker_task("good"), broken], preflight=True, parallelism=2, **external))

    assert "it does not start" in status["preflight"]["leftOutTasks"][0]["reason"]
    assert [(it["scored"], it["streamScore"]) for it in status["results"]] == [(1, 100)]
    assert (
        "the preflight left its task out" in bench.kubectl.get("taskarrival", "second")["status"]["message"]
    )


@pytest.mark.alone
def test_a_proof_goes_on_in_its_pod_after_the_operator_is_killed(bench, home):
    bench.kubectl.apply(alone(tasks=[task("a"), task("b", solution=WAIT_AT_GATE)], preflight=True))
    eventually(lambda: bench.status().get("preflight", {}).get("proven") == 1, "the first proof")
    pod = await_gate(bench)["metadata"]["name"]
    (operator,) = bench.system.items("pods", "-l", "app.kubernetes.io/name=aos-operator")
    kill_container(home, operator, "operator")
    bench.kubectl("exec", pod, "--", "touch", "/tmp/gate")
    bench.system("rollout", "status", OPERATOR, "--timeout=120s")

    # A second pod for b would wait at its gate for ever.
    eventually(lambda: counts(bench.status())["proven"] == 2, "the second proof", limit=120)
    assert counts(bench.status())["trialsRun"] == 2
