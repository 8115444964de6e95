"""CPU that the node withholds is never the agent's loss, and CPU that its own tasks take always is."""

import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from aos_operator.stream.events import Aborted, Sampled
from tests.e2e.node_tools import without_cpu_weight
from tests.kubectl import eventually
from tests.runs import marker_task, run, task, workload

pytestmark = pytest.mark.alone


def burn(seconds, processes=1):
    """Keeps processes busy for a time on the wall clock, whatever CPU they get."""
    return f"for _ in $(seq {processes}); do timeout {seconds} sh -c 'while :; do :; done' & done; wait"


def stream(sharing, tasks, **spec):
    return run(
        tasks=[it | {"resources": {"cpu": "500m", "memory": "128Mi"}} for it in tasks],
        machine={"sharing": sharing, "cpu": "1", "memory": "512Mi"},
        workloads=[workload()],
        policies=[{"kind": "Unbounded"}],
        isolated={"enabled": False},
        **spec,
    )


@contextmanager
def busy_host():
    """Each loop has a session of its own, which gives it the weight of a whole cgroup."""
    with ExitStack() as stack:
        for _ in range(12):
            loop = ["timeout", "300", "sh", "-c", "while :; do :; done"]
            stack.callback(stack.enter_context(subprocess.Popen(loop, start_new_session=True)).terminate)
        yield


@pytest.mark.parametrize("sharing", ["Container", "Pod"])
def test_contention_among_a_streams_own_tasks_on_a_busy_host_is_not_starvation(bench, sharing):
    bursts = f"for _ in $(seq 12); do {burn(0.3, 6)}; sleep 0.5; done"
    tasks = [marker_task("many", burn(5, 40)), marker_task("one", burn(8)), marker_task("bursts", bursts)]
    # The process that it leaves competes with its grader, which runs in a pristine container.
    tasks.append(task("graded", solution=f"({burn(60, 4)}) >/dev/null 2>&1 &", test=burn(4, 4)))
    with busy_host():
        (row,) = bench.run(stream(sharing, tasks, retries=0))["results"]
    assert row["streamScore"] == 100
    assert bench.events(Sampled)[-1].starved_seconds < 1


@pytest.mark.parametrize(
    ("sharing", "phase"),
    [("Container", "Running"), ("Pod", "Running"), ("Quota", "Running"), ("Pod", "Grading")],
)
def test_a_starved_stream_is_tried_again_and_the_report_says_why(bench, home, sharing, phase):
    busy = task("a", solution=burn(10)) if phase == "Running" else task("a", test=burn(10))
    bench.kubectl.apply(stream(sharing, [busy]))
    bench.await_phase("a", phase)
    with without_cpu_weight(home), busy_host():
        eventually(lambda: bench.trial()["status"].get("retry"), "a second try")
    (row,) = bench.succeeded()["results"]
    assert (row["streamScore"], row["leftOut"]) == (100, 0)
    assert [it.reason for it in bench.events(Aborted, retry=0)] == ["CpuStarved"]
    report = bench.aosctl("report", "run")
    assert "the node gave the sandbox less CPU" in " ".join((report.stdout + report.stderr).split())
