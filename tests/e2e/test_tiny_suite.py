import pytest

from tests.runs import run, workload


@pytest.mark.parametrize(("agent", "reward"), [("reference", 1), ("noop", 0)])
def test_the_reference_solves_every_task_and_noop_none(bench, agent, reward):
    manifest = run(
        suite={"builtin": "tiny"},
        agent={"kind": agent},
        machine={"sharing": "Container", "cpu": "500m", "memory": "512Mi"},
        workloads=[workload()],
        isolated={"enabled": False},
    )
    (result,) = bench.run(manifest)["results"]
    assert result["streamScore"] == 100 * reward
    assert [(it["grade"], it["reward"]) for it in bench.arrivals().values()] == [("Graded", reward)] * 12
