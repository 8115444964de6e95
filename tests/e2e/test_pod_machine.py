"""`sharing: Pod`: a container for each task, under one pod's limits. Every agent is a stand-in."""

import json
import os

import pytest

from aos_operator.stream import events as e
from tests.e2e.bench import WAIT_AT_GATE, selector
from tests.e2e.processes import kill_container
from tests.e2e.scenes import LOSE_THE_CONTAINER, READY_MADE, detached, serving
from tests.kubectl import eventually
from tests.runs import arrival, marker_task, run, task, workload
from tests.stand_ins import timed_model_pod, webhook_pod
from tests.stand_ins.scripted_agent import with_script
from tests.task_folders import harbor_task

MACHINE = {"sharing": "Pod", "cpu": "500m", "memory": "256Mi"}
KILL = MACHINE | {"memoryOverrun": "Kill"}
PASSED = ("Completed", 1)
SPIN = "sh -c 'while :; do :; done'"


def stream(tasks=None, machine=MACHINE, policy="Unbounded", schedule="Burst", **spec):
    defaults = {
        "workloads": [workload(schedule)],
        "isolated": {"enabled": False},
        "policies": [{"kind": policy}],
    }
    return run(tasks=tasks, machine=machine, **defaults | spec)


def hold(mebibytes, seconds):
    return f"python3 -c 'import time; it = b\"x\" * ({mebibytes} << 20); time.sleep({seconds})'"


def machine_pod(bench):
    pods = bench.kubectl.items("pods", "-l", selector())
    return next(it for it in pods if "resources" in it["spec"])


def await_running(bench, *tasks):
    for name in tasks:
        bench.await_phase(name, "Running")


def open_gate(bench, container):
    bench.kubectl("exec", machine_pod(bench)["metadata"]["name"], "-c", container, "--", "touch", "/tmp/gate")


@pytest.mark.smoke
def test_tasks_that_write_the_same_paths_keep_their_own_files_alone_and_together(bench):
    bench.kubectl(
        "label", "namespace", bench.kubectl.namespace, "pod-security.kubernetes.io/enforce=baseline"
    )
    tasks = [
        task(
            name,
            files={"/app/input": name},
            solution="cp /app/input /app/answer; cp /app/input /dev/shm/answer; sleep 1",
            test=f"grep -x {name} /app/answer && grep -x {name} /dev/shm/answer && [ $AOS_CPUS = 0.5 ]",
        )
        for name in "ab"
    ]
    (row,) = bench.run(stream(tasks, isolated={}, parallelism=3))["results"]
    assert (row["isolatedScore"], row["streamScore"], row["scored"]) == (100, 100, 2)
    (ready,) = bench.events(e.SandboxReady, setting="stream")
    assert ready.node
    assert ready.images
    assert ready.node_type.startswith(f"{os.cpu_count()} x ")
    eventually(lambda: not bench.kubectl.items("pods"), "both pods of each trial to go")


def test_tasks_contend_for_the_machine_and_each_has_its_own_figures(bench):
    burn = "python3 -c 'import time\nwhile time.process_time() < 1: pass'"
    tasks = [marker_task("a", burn), marker_task("b", burn), marker_task("large", hold(100, 3))]
    bench.run(stream(tasks))
    assert set(bench.outcomes().values()) == {PASSED}
    # Two seconds of CPU cannot take less than four on half a core.
    assert max(it.at for it in bench.events(e.Ended) if it.task != "large") > 3.8
    rows = json.loads(bench.aosctl("report", "run", "--output", "json").stdout)["tasks"]
    used = {it["task"]: (it["cpuSeconds"], it["peakMemoryBytes"] / 2**20) for it in rows}
    assert 1 <= used["a"][0] < 1.5
    assert used["a"][1] < 30
    assert used["large"][0] < 0.8
    assert 100 <= used["large"][1] < 130
    samples = bench.events(e.Sampled)
    assert samples[-1].cpu_seconds - samples[0].cpu_seconds == pytest.approx(
        sum(it[0] for it in used.values()), abs=0.05
    )


def test_one_tasks_vandalism_or_memory_costs_no_other_task_its_score(bench):
    tasks = [
        marker_task("early"),
        marker_task("during", hold(20, 8)),
        marker_task("late"),
        marker_task("wipe", "sleep 2; rm -rf --no-preserve-root / 2>/dev/null; exit"),
        marker_task("kill", "sleep 2; kill -9 -1; kill -9 $$"),
        marker_task("bomb", "sleep 2; bash -c 'f() { f | f & }; f; sleep 60'; exit 1", timeout="30s"),
        marker_task("memory", f"{hold(400, 1)} || exit"),
    ]
    schedule = {it["id"]: "0s" for it in tasks} | {"memory": "3s", "late": "9s"}
    bench.run(stream(tasks, KILL | {"memory": "320Mi"}, schedule=schedule))
    outcomes = bench.outcomes()
    assert [outcomes[it] for it in ("early", "during", "late")] == [PASSED] * 3
    assert outcomes["memory"] == ("OutOfMemory", 0)
    assert not any(outcomes[it][1] for it in ("wipe", "kill", "bomb"))
    assert "killed" not in bench.arrivals()["during"].get("message", "")
    assert bench.trial()["status"]["retry"] == 0


def test_a_container_that_is_killed_whole_for_memory_costs_only_its_own_task(bench, tmp_path):
    solutions = {
        "hog": LOSE_THE_CONTAINER,
        "ended": f"touch done\n(sleep 5\n{LOSE_THE_CONTAINER}) >/dev/null 2>&1 &",
        "during": "sleep 12; touch done",
    }
    for name, solution in solutions.items():
        harbor_task(tmp_path / name, READY_MADE, solution)
    harbor_task(tmp_path / "in-grading", READY_MADE, test=f"{{ {LOSE_THE_CONTAINER} }}")
    bench.run_suite(stream(machine=KILL), tmp_path)
    outcomes = bench.outcomes()
    assert [outcomes[it] for it in solutions] == [("OutOfMemory", 0), PASSED, PASSED]
    assert bench.arrivals()["in-grading"]["grade"] == "GraderError"
    assert [it.is_partial for it in bench.events(e.SandboxLost)] == [True] * 3
    assert bench.trial()["status"]["retry"] == 0


def test_forfeit_applies_to_the_sum_of_the_tasks(bench):
    tasks = [
        marker_task("done"),
        marker_task("a", hold(150, 60)),
        marker_task("b", hold(150, 60)),
        marker_task("late"),
    ]
    bench.run(stream(tasks, schedule={"done": "0s", "a": "1s", "b": "1s", "late": "100s"}))
    lost = ("OutOfMemory", 0)
    assert bench.outcomes() == {"done": PASSED, "a": lost, "b": lost, "late": ("NeverStarted", 0)}


def test_servers_are_graded_in_pristine_containers_of_their_own_tasks_and_steps_run(bench, tmp_path):
    for name, port in (("a", 8123), ("b", 8124)):
        test = f"(exec 3<>/dev/tcp/127.0.0.1/{port}) && grep -qx {name} mine"
        harbor_task(tmp_path / name, READY_MADE, f"echo {name} > mine\n{serving(port)}", test)
    # Its leftover process must not slow or outlive the graders of the others.
    harbor_task(tmp_path / "0-spinner", READY_MADE, f"touch done; {detached(SPIN)}")
    steps = {
        f"steps/{step}/{file}": content
        for step in ("one", "two")
        for file, content in {
            "instruction.md": "Go.",
            "solution/solve.sh": f"#!/bin/bash\ntouch {step}",
            "tests/test.sh": f"#!/bin/bash\n[ -e {step} ] && echo 1 > /logs/verifier/reward.txt",
        }.items()
    }
    toml = READY_MADE + '[[steps]]\nname = "one"\n[[steps]]\nname = "two"\n'
    harbor_task(tmp_path / "steps", toml, None, None, steps | {"instruction.md": None})
    bench.run_suite(stream(), tmp_path)
    assert bench.outcomes() == dict.fromkeys(["0-spinner", "a", "b", "steps"], PASSED)
    assert sorted(it.original for it in bench.events(e.PristineRequested)) == [
        "task-0-0-spinner",
        "task-1-a",
        "task-2-b",
    ]


MANAGER = """
import time
if "AOS_MCP_URL" not in os.environ:
    name = os.environ["AOS_TASK_ID"]
    assert ask()[0] == 200
    time.sleep(600 if name == "stuck" else 0)
    open(name, "w").close()
    raise SystemExit
pool, ended = Pool(), []
assert ask()[0] == 200
for _ in range(3):
    assert pool("todo_start", task_id=pool("todo_next")["task_id"])["ok"]
while len(ended) < 2:
    ended += pool("todo_wait")["ended"]
print(sorted((it["task_id"], it["status"]) for it in ended), pool("todo_wait", timeout_sec=0)["running"])
pool("todo_update", task_id="stuck", status="failed")
print(pool("todo_next")["task_id"], os.listdir())
"""


def test_a_manager_starts_agents_in_the_tasks_containers_and_all_reach_the_model_through_the_proctor(bench):
    model = timed_model_pod.start(bench.kubectl)
    tasks = [
        task(name, test=f"test -e {name}", files={"/workspace/input": name}) for name in ("a", "b", "stuck")
    ]
    spec = {"model": model, "budget": {"perTask": {"turns": 1}}}
    bench.run(stream(tasks, policy="Agent", agent=with_script(MANAGER), **spec))
    assert bench.outcomes() == {"a": PASSED, "b": PASSED, "stuck": ("GaveUp", 0)}
    assert bench.output("").decode() == "[('a', 'completed'), ('b', 'completed')] ['stuck']\n<FINISH> []\n"
    assert {"", "a", "b"} <= {it.task for it in bench.events(e.Turn)}


def checked(command):
    return f'{READY_MADE}[environment.healthcheck]\ncommand = "{command}"\nretries = 1\n'


def test_a_task_whose_set_up_fails_is_left_out_and_the_others_run(bench, tmp_path):
    for name, toml in {"a": READY_MADE, "b": READY_MADE, "broken": checked("echo no; exit 3")}.items():
        harbor_task(tmp_path / name, toml)
    bench.run_suite(stream(), tmp_path)
    assert bench.outcomes() == {"a": PASSED, "b": PASSED, "broken": ("InfrastructureError", None)}
    assert "exited 3: no" in bench.arrivals()["broken"]["message"]


def test_external_arrivals_find_their_containers_set_up(bench, tmp_path):
    for name in "ab":
        harbor_task(tmp_path / name, checked("sleep 3; touch ready"), "[ -e ready ] && touch done")
    bench.kubectl.apply(arrival("only", "b", last=True))
    bench.run_suite(stream(schedule="External"), tmp_path)
    (admitted,), (started,), (graded,) = (bench.events(it) for it in (e.Admitted, e.Started, e.Graded))
    assert (graded.task, graded.reward) == ("b", 1)
    assert started.at - admitted.at < 3


def test_a_container_that_someone_else_kills_costs_a_retry_and_no_score(bench):
    bench.kubectl.apply(stream([marker_task("a", WAIT_AT_GATE), marker_task("b", WAIT_AT_GATE)]))
    await_running(bench, "a", "b")
    kill_container(bench.home, machine_pod(bench), "task-0-a")
    eventually(lambda: bench.trial()["status"]["retry"] == 1, "a second try")
    await_running(bench, "a", "b")
    for container in ("task-0-a", "task-1-b"):
        open_gate(bench, container)
    bench.succeeded()
    assert bench.events(e.Aborted, retry=0)[0].reason == "SandboxKilled"
    assert set(bench.outcomes().values()) == {PASSED}


@pytest.mark.long
def test_a_task_that_fills_its_disk_scores_0_and_those_evicted_with_it_are_left_out(bench):
    tasks = [marker_task("fill", "head -c 30M /dev/zero > big; sleep 170"), marker_task("other", "sleep 170")]
    bench.run(stream(tasks, MACHINE | {"storage": "20Mi"}))
    assert bench.outcomes() == {"fill": ("OutOfDisk", 0), "other": ("InfrastructureError", None)}


def test_default_limits_on_containers_are_refused(bench):
    limits = {"limits": [{"type": "Container", "default": {"cpu": "100m"}}]}
    bench.kubectl.apply(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "rule"}, "spec": limits}
    )
    bench.kubectl.apply(stream())
    status = bench.ended()
    assert status["phase"] == "Failed"
    assert "LimitRange" in status["message"]
    assert not bench.kubectl.items("pods")


def test_a_cluster_that_drops_the_pods_limits_is_refused(bench):
    patch = json.dumps([{"op": "add", "path": "/spec/resources", "value": None}])
    with webhook_pod.in_force(bench.kubectl):
        bench.kubectl.apply(stream(pod={"annotations": {"patch": patch}}))
        status = bench.ended()
    assert status["phase"] == "Failed"
    assert "would run unlimited" in status["message"]


def test_proctors_do_not_fill_a_quota_that_has_room_for_one_machine(bench):
    bench.kubectl.apply(
        {
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"name": "rule"},
            "spec": {"hard": {"pods": "2"}},
        }
    )
    tasks = [marker_task(name) for name in "abc"]
    assert (
        bench.run(stream(tasks, policies=[], isolated={}, parallelism=3))["results"][0]["isolatedScore"]
        == 100
    )
