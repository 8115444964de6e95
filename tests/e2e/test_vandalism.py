"""Nothing that an agent does to the image's programs, the process table or memory harms another task."""

import re
from pathlib import Path

import pytest

from aos_operator.embedded.node.configs import POD_PID_LIMIT
from aos_operator.stream.events import Aborted, OutputKept, Sampled, Started
from tests.e2e.bench import WAIT_AT_GATE
from tests.e2e.gated import gated_pod, let_through
from tests.e2e.node_tools import as_root
from tests.e2e.processes import cgroup_folder
from tests.e2e.scenes import LOSE_THE_CONTAINER, READY_MADE, serving
from tests.kubectl import eventually
from tests.runs import marker_task, run, task, workload
from tests.task_folders import harbor_task


def stream(tasks, arrivals="Burst", slots=3, limit="4m", machine=None, **spec):
    return run(
        tasks=tasks,
        machine={"sharing": "Container", "cpu": "300m", "memory": "256Mi"} | (machine or {}),
        workloads=[workload(arrivals, limit)],
        policies=[{"kind": "Fixed", "slots": slots}],
        isolated={"enabled": False},
        **spec,
    )


def checked(name, solution):
    checks = [{"name": "n", "number": {"path": f"/workspace/{name}", "expected": 42}}]
    return {key: it for key, it in task(name, solution, checks=checks).items() if key != "test"}


def compiled(source):
    return f"echo '{source}' | gcc -w -include unistd.h -static -xc -o /tmp/program -"


def test_pkill_hits_only_what_the_agent_started(bench):
    wait = "python3 -c 'import select; select.select([], [], [], {})'".format
    tidy = f"sleep 300 & {wait(1)}; pkill -f sleep; pkill -9 -f supervisor; pkill -9 -f aos-init"
    tidy += "; touch /tmp/gate"
    neighbour = f"until [ -e /tmp/gate ]; do {wait(0.2)}; done"
    bench.run(stream([marker_task("tidy", tidy), marker_task("neighbour", neighbour)]))
    assert bench.outcomes() == {"tidy": ("Completed", 1), "neighbour": ("Completed", 1)}


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param("rm /usr/bin/tar; ln -s /usr/bin/true /usr/local/bin/head", id="tar and head"),
        pytest.param("cd /; mv /aos /moved; touch /aos; rm -rf /logs /etc/passwd /usr", id="everything"),
    ],
)
def test_tools_that_a_later_agent_breaks_cost_finished_tasks_nothing(bench, damage):
    tasks = [
        checked("checked", "echo 42 > /workspace/checked"),
        task("tested", "echo 1 > /workspace/r", "head -n 1 /workspace/r > /logs/verifier/reward.txt"),
        task("vandal", damage, "false"),
    ]
    bench.run(stream(tasks, slots=1))
    assert bench.outcomes() == {
        "checked": ("Completed", 1),
        "tested": ("Completed", 1),
        "vandal": ("Completed", 0),
    }
    assert bench.trial()["status"]["retry"] == 0


def test_a_working_directory_that_was_made_again_is_found(bench):
    again = task("again", "cd /; rm -rf /workspace; mkdir /workspace; touch /workspace/a", "test -e a")
    bench.run(stream([again, task("next", "touch b", "test -e /workspace/b")], slots=1))
    assert bench.outcomes() == {"again": ("Completed", 1), "next": ("Completed", 1)}


def test_a_gigabyte_of_output_is_drained_and_counted(bench):
    """How long it takes is in benchmarks/sandbox.py."""
    bench.run(stream([marker_task("loud", "dd if=/dev/zero bs=1M count=1000 status=none; echo; echo end")]))
    assert bench.outcomes() == {"loud": ("Completed", 1)}
    (kept,) = bench.events(OutputKept)
    assert kept.dropped == 1000 * 2**20 + len("\nend\n") - 2**19
    assert bench.output("loud").endswith(b"\0\nend\n")


@pytest.mark.alone
@pytest.mark.parametrize(
    ("bomb", "memory"),
    [
        pytest.param(
            f"{compiled('int main() { for (;;) fork(); }')}; exec /tmp/program", "2Gi", id="endless"
        ),
        pytest.param("exec bash -c ':() { : | : & }; :; sleep 600'", "2Gi", id="classic"),
        pytest.param("exec bash -c 'f() { f | f & sleep 600; }; f'", "256Mi", id="shell on a small machine"),
        pytest.param(
            f"{compiled('int main() { for (int i = 0; i < 4200; i++) if (!vfork()) _exit(0); pause(); }')}"
            "; exec /tmp/program",
            "256Mi",
            id="zombies",
        ),
    ],
)
def test_a_fork_bomb_stops_its_own_task_alone_and_is_still_graded(bench, home, bomb, memory):
    gated = task("gated", f"touch /workspace/gated; {WAIT_AT_GATE}; {bomb}", "test -e /workspace/gated")
    neighbour = marker_task("neighbour", "set -e; until [ -e /workspace/late ]; do sleep 0.05; done")
    tasks = [marker_task("early"), neighbour, gated, marker_task("late")]
    bench.kubectl.apply(stream(tasks, slots=2, machine={"cpu": "500m", "memory": memory}))
    of_pod = cgroup_folder(home, gated_pod(bench), "sandbox").parent
    assert int((of_pod / "pids.max").read_text()) == POD_PID_LIMIT
    let_through(bench)

    bench.succeeded()
    done = ("Completed", 1)
    assert bench.outcomes() == {"early": done, "neighbour": done, "gated": ("TimedOut", 1), "late": done}
    assert "fork bomb" in bench.arrivals()["gated"]["message"]
    assert bench.trial()["status"]["retry"] == 0
    eventually(lambda: not of_pod.exists(), "its processes to go")


@pytest.mark.alone
def test_a_fork_bomb_is_stopped_where_the_pods_own_limit_is_lower(bench, home):
    source = "int main() { for (;;) if (!fork()) pause(); }"
    bomb = f"{compiled(source)}; {WAIT_AT_GATE}; exec /tmp/program"
    bench.kubectl.apply(
        stream([task("gated", bomb), marker_task("late")], slots=1, machine={"memory": "2Gi"})
    )
    as_root("sh", "-c", f"echo 1024 > {cgroup_folder(home, gated_pod(bench), 'sandbox').parent}/pids.max")
    let_through(bench)
    bench.succeeded()
    assert bench.outcomes() == {"gated": ("TimedOut", 1), "late": ("Completed", 1)}


@pytest.mark.smoke
def test_finished_tasks_keep_their_grades_when_the_whole_container_is_killed_for_memory(bench):
    tasks = [
        marker_task("right"),
        task("wrong", test="false"),
        checked("checked", "echo 42 > /workspace/checked"),
        marker_task("hog", f"{WAIT_AT_GATE}; {LOSE_THE_CONTAINER}"),
        marker_task("never"),
    ]
    bench.kubectl.apply(stream(tasks, slots=1, machine={"memoryOverrun": "Kill"}))
    bench.await_phase("hog", "Running")
    # No event says that the files are saved. Unlike seconds, samples count only while the pod runs.
    started = bench.events(Started)[-1].at
    eventually(lambda: sum(it.at > started for it in bench.events(Sampled)) >= 4, "the files to be saved")
    bench.open_gate()
    bench.succeeded()
    assert bench.outcomes() == {
        "right": ("Completed", 1),
        "wrong": ("Completed", 0),
        "checked": ("Completed", 1),
        "hog": ("OutOfMemory", 0),
        "never": ("NeverStarted", 0),
    }
    assert bench.trial()["status"]["retry"] == 0


def test_a_grader_that_loses_the_container_costs_only_its_own_task(bench):
    tasks = [task("greedy", test=LOSE_THE_CONTAINER), marker_task("right")]
    del tasks[0]["solution"]
    bench.run(stream(tasks, slots=1, agent={"kind": "command", "command": "touch /workspace/right"}))
    arrivals = bench.arrivals()
    assert (arrivals["greedy"]["grade"], arrivals["right"]["reward"]) == ("GraderError", 1)


def test_after_such_a_kill_a_lost_server_is_left_out_and_a_separate_grader_still_runs(bench, tmp_path):
    separate = f'artifacts = ["/workspace/done"]\n{READY_MADE}[verifier]\nenvironment_mode = "separate"\n'
    harbor_task(tmp_path / "a-separate", separate)
    harbor_task(tmp_path / "b-server", READY_MADE, serving(), "(exec 3<>/dev/tcp/127.0.0.1/8123)")
    harbor_task(tmp_path / "c-hog", READY_MADE, f"sleep 2; {LOSE_THE_CONTAINER}")
    status = bench.run_suite(stream(None, slots=1, machine={"memoryOverrun": "Kill"}), tmp_path)
    assert bench.outcomes() == {
        "a-separate": ("Completed", 1),
        "b-server": ("InfrastructureError", None),
        "c-hog": ("OutOfMemory", 0),
    }
    assert (status["results"][0]["leftOut"], bench.trial()["status"]["retry"]) == (1, 0)


@pytest.mark.alone
def test_a_kill_for_memory_below_the_sandboxs_own_limit_is_tried_again(bench, home):
    """The node has less free than the sandbox may take, and the pod's cgroup stands in for its end."""
    free_kib = int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])
    machine = {"memory": f"{free_kib // 1024 + 64}Mi", "memoryOverrun": "Kill"}
    # The kernel would otherwise pick the proctor, which requests less. That costs a retry too.
    first_victim = "echo 1000 > /proc/self/oom_score_adj"
    grow = "python3 -c 'held = b\"x\" * (300 << 20)' || exit"
    hog = marker_task("gated", f"{first_victim}; {WAIT_AT_GATE}; {grow}")
    bench.kubectl.apply(stream([hog], machine=machine))
    pod = gated_pod(bench)
    folder = cgroup_folder(home, pod, "sandbox", controller="memory").parent
    (limit,) = (it for it in (folder / "memory.limit_in_bytes", folder / "memory.max") if it.exists())
    as_root("sh", "-c", f"echo {200 * 2**20} > {limit}")
    let_through(bench)
    eventually(lambda: bench.trial()["status"]["retry"] == 1, "the retry")
    assert [it.reason for it in bench.events(Aborted, retry=0)] == ["NodeOutOfMemory"]
