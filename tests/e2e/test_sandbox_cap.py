"""The chart's maxSandboxes, shared between runs."""

import pytest

from aos_operator.sdk.embedded import cluster_up
from tests.e2e.bench import OPERATOR, WAIT_AT_GATE
from tests.kubectl import eventually
from tests.runs import SMALL, marker_task, run, workload

pytestmark = pytest.mark.alone


@pytest.fixture
def two_at_most(bench):
    try:
        bench.reconfigure({"maxSandboxes": 2}, "--reuse-values")
        yield
    finally:
        cluster_up()


@pytest.mark.usefixtures("two_at_most")
def test_a_late_run_gets_the_next_free_sandbox_and_the_cap_holds_through_a_restart(bench):
    def gated(name):
        tasks = [marker_task(f"t{it}", work=WAIT_AT_GATE) for it in range(4)]
        return run(name, tasks, machine=SMALL, policies=[], parallelism=4)

    def running(name):
        return [task for task, it in bench.arrivals(name).items() if it["phase"] == "Running"]

    bench.kubectl.apply(gated("early"))
    eventually(lambda: len(running("early")) == 2, "the cap to be reached")
    bench.kubectl.apply(
        gated("a-late"), run("wide", [marker_task(it) for it in "abc"], workloads=[workload()])
    )
    assert "maxSandboxes is 2" in bench.ended("wide")["message"]
    bench.system("rollout", "restart", OPERATOR)
    bench.system("rollout", "status", OPERATOR, "--timeout=120s")
    assert bench.condition("Waiting", "a-late")["reason"] == "SandboxLimit"

    bench.open_gate(run="early", task=running("early")[0])
    eventually(lambda: running("a-late"), "the late run to get its turn")
    assert [len(bench.arrivals(name)) for name in ("early", "a-late")] == [2, 1]
    bench.kubectl("delete", "benchmarkrun", "early")
    eventually(lambda: len(running("a-late")) == 2, "it to get the rest")
