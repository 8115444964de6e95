import pytest

from tests.runs import run, workload

TASKS = 12


def starter(agent, **spec):
    return run(suite={"builtin": "starter"}, agent={"kind": agent}, **spec)


@pytest.mark.long
def test_the_reference_solves_every_task_at_once_in_one_container(bench):
    machine = {"sharing": "Container", "cpu": "500m", "memory": "1Gi"}
    policies = [{"kind": "Unbounded"}]
    bench.run(
        starter(
            "reference",
            machine=machine,
            workloads=[workload()],
            policies=policies,
            isolated={"enabled": False},
        )
    )
    assert list(bench.outcomes().values()) == [("Completed", 1)] * TASKS


@pytest.mark.alone
def test_the_reference_solves_each_task_alone_within_its_stated_size(bench):
    bench.run(starter("reference", machine={"sharing": "Quota"}, policies=[], parallelism=4))
    assert list(bench.outcomes().values()) == [("Completed", 1)] * TASKS


def test_doing_nothing_earns_nothing(bench):
    machine = {"sharing": "Container", "cpu": "500m", "memory": "512Mi"}
    bench.run(starter("noop", machine=machine, workloads=[workload()], isolated={"enabled": False}))
    assert [(it["grade"], it["reward"]) for it in bench.arrivals().values()] == [("Graded", 0)] * TASKS
