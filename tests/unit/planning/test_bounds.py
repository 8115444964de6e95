import pytest

from aos_operator.planning.bounds import compute_bounds
from aos_operator.planning.manifests import validate_manifest
from tests.runs import run, task, workload
from tests.stand_ins.sample_runs import MODEL

TASKS = [task(name, timeout="1m", resources={"cpu": "2"}) for name in "abcd"]
CONTAINER = {"sharing": "Container"}


def bounds(tasks=TASKS, **spec):
    return compute_bounds(validate_manifest(run(tasks=tasks, **{"workloads": [workload(limit="1h")]} | spec)))


def test_an_isolated_trial_ends_at_its_tasks_timeout_or_its_own_limit():
    tasks = [task("short", timeout="1m"), task("long", timeout="2h"), task("none")]
    found = bounds(tasks, policies=[], isolated={"timeLimit": "10m"})
    assert {it.task: it.most_seconds for it in found.trials} == {"short": 60, "long": 600, "none": 600}
    assert (found.most_seconds, found.most_core_hours) == (1260, 0.035)


@pytest.mark.parametrize(
    ("policy", "spec", "seconds"),
    [
        ("Sequential", {}, 240),
        ("Adaptive", {"machine": CONTAINER}, 240),
        ("Fixed", {}, 120),
        ("Unbounded", {"machine": CONTAINER}, 60),
        ("Unbounded", {}, 120),  # only two tasks fit the Quota machine
        ("Sequential", {"workloads": [workload({"b": "10m", "a": "0s"}, limit="1h")]}, 660),
        ("Sequential", {"workloads": [workload(limit="90s")]}, 90),
        ("Sequential", {"workloads": [workload("External", limit="1h")]}, 3600),
        ("Fixed", {"tasks": [*TASKS, task("endless")]}, 3600),
        ("Agent", {"machine": CONTAINER, "agent": {"kind": "command", "command": "x"}, "model": MODEL}, 3600),
    ],
)
def test_a_stream_ends_when_its_last_task_times_out(policy, spec, seconds):
    assert bounds(policies=[{"kind": policy}], isolated={"enabled": False}, **spec).most_seconds == seconds
