"""Trials under gVisor, with the host's runsc."""

import pytest

from aos_operator.embedded.gvisor import RUNTIME_CLASS
from aos_operator.host.commands import find_program
from aos_operator.stream.events import Sampled, SandboxReady
from tests.e2e.scenes import ANSWER, Scene, play, rewards, serving
from tests.runs import marker_task, run, task, workload

pytestmark = pytest.mark.skipif(not find_program("runsc"), reason="install runsc, then `aosctl cluster up`")

POD = {"runtimeClassName": RUNTIME_CLASS}
PASSED = ("Completed", 1)


def stream(tasks, **machine):
    return run(
        tasks=tasks,
        machine={"cpu": "250m", "memory": "256Mi"} | machine,
        workloads=[workload()],
        policies=[{"kind": "Sequential"}],
        isolated={"enabled": False},
        pod=POD,
    )


def hold(mebibytes):
    return f"python3 -c 'import time; held = b\"x\" * ({mebibytes} << 20); time.sleep(600)'"


@pytest.mark.parametrize("sharing", ["Quota", "Container"])
def test_a_stream_is_run_and_graded(bench, sharing):
    tasks = [marker_task("right", "dmesg | grep gVisor || exit"), task("wrong", test="false")]
    bench.run(stream(tasks, sharing=sharing, memoryOverrun="Kill"))
    assert bench.outcomes() == {"right": PASSED, "wrong": ("Completed", 0)}
    assert {it.is_gvisor for it in bench.events(SandboxReady)} == {True}


def test_forfeit_goes_by_the_total_that_gvisor_gives_or_is_refused(bench):
    bench.kubectl.apply(stream([marker_task("before"), marker_task("hog", hold(300))], sharing="Container"))
    status = bench.ended()
    if bench.events(SandboxReady)[0].readings == "none":  # Debian 12's runsc
        assert "Forfeit cannot be applied" in status["message"]
        return
    assert bench.events(SandboxReady)[0].readings == "cgroup-total"
    assert bench.outcomes() == {"before": PASSED, "hog": ("OutOfMemory", 0)}
    assert bench.events(Sampled)[-1].cpu_seconds > 0


def test_a_forgery_earns_nothing_and_a_server_is_graded_in_a_pristine_container(bench, tmp_path):
    scenes = {
        "forged": Scene("ln -s /usr/bin/true /usr/local/bin/grep"),
        "honest": Scene(ANSWER),
        "server": Scene(serving(), "(exec 3<>/dev/tcp/127.0.0.1/8123)", serving()),
    }
    play(bench, tmp_path, scenes, pod=POD)
    assert rewards(bench) == {"forged": 0, "honest": 1, "server": 1}
    assert "pristine container" in bench.arrivals()["server"]["message"]


def test_killing_the_supervisor_earns_no_retry(bench):
    tasks = [marker_task("before"), marker_task("killer", "sleep 2; kill -9 1; sleep 5; exit")]
    bench.run(stream(tasks, sharing="Container", memoryOverrun="Kill"))
    outcomes = bench.outcomes()
    assert outcomes["killer"] == ("SandboxBroken", 0)
    assert outcomes["before"] in (PASSED, ("InfrastructureError", None))  # if its files were not yet saved
    assert bench.trial()["status"]["retry"] == 0


def test_a_kill_of_the_whole_pod_for_memory_scores_only_the_running_task(bench):
    tasks = [marker_task("before"), marker_task("hog", f"sleep 2; {hold(2000)}"), marker_task("never")]
    bench.run(stream(tasks, sharing="Container", memoryOverrun="Kill"))
    assert bench.outcomes() == {
        "before": ("InfrastructureError", None),
        "hog": ("OutOfMemory", 0),
        "never": ("NeverStarted", 0),
    }
    assert bench.trial()["status"]["retry"] == 0


def test_a_pod_machine_is_refused(bench):
    bench.kubectl.apply(stream([marker_task("a")], sharing="Pod"))
    status = bench.ended()
    assert status["phase"] == "Failed"
    assert "gVisor does not show the pod's limits" in status["message"]
