import json

import pytest

from tests.runs import run, task, workload
from tests.stand_ins.sample_runs import MODEL

PRICED = {
    "agent": {"kind": "command", "command": "x"},
    "model": MODEL | {"prices": {"input": 2, "output": 10}},
}


@pytest.fixture
def plan(aosctl, tmp_path):
    def planned(**spec):
        tasks = [task(it, resources={"cpu": "2"}, testTimeout="6m") for it in "abc"]
        usual = {"workloads": [workload(limit="2h")], "isolated": {"timeLimit": "30m"}}
        (tmp_path / "run.yaml").write_text(json.dumps(run(tasks=tasks, **usual | spec)))
        assert "trial(s)" in aosctl("plan", "run.yaml").stdout
        return json.loads(aosctl("plan", "run.yaml", "-o", "json").stdout)["runs"][0]

    return planned


def test_the_most_time_and_core_hours(plan):
    found = plan(policies=[{"kind": "Fixed", "slots": 8}])
    assert (found["mostSeconds"], found["mostCoreHours"]) == (3.5 * 3600, 2 * 4 + 1.5 * 2)
    assert found["mostSecondsWithGrading"] == 3.5 * 3600 + 6 * 360
    # Only two tasks of two cores fit the machine, whatever the policy allows.
    assert sorted(it["tasksAtOnce"] for it in found["trials"]) == [1, 1, 1, 2]
    found = plan(parallelism=50)
    assert (found["trialsAtOnce"], found["mostSeconds"]) == (4, 2 * 3600)


@pytest.mark.parametrize(
    ("budget", "usd"),
    [
        (None, None),
        ({"usd": 7, "perTask": {"usd": 2}}, 7),
        ({"usd": 7, "perTask": {"tokens": 100_000}}, 6),
        ({"usd": 7, "perTask": {"usd": 1}, "perTrial": {"usd": 3}}, 6),
    ],
)
def test_the_tightest_budget_bounds_the_cost(plan, budget, usd):
    assert plan(**PRICED, budget=budget)["mostUsd"] == usd


def test_a_suite_that_is_elsewhere_is_asked_for(aosctl, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    (tmp_path / "run.yaml").write_text(json.dumps(run(suite={"digest": "sha256:" + "0" * 64})))
    result = aosctl("plan", "run.yaml")
    assert (result.exit_code, "give --suite DIR" in result.stderr) == (3, True)


@pytest.mark.parametrize(("budget", "words"), [({"usd": 5}, "at most 12.00 USD"), (None, "is known for b")])
def test_several_runs_are_added_up(aosctl, tmp_path, budget, words):
    for name, own in (("a", {"usd": 7}), ("b", budget)):
        (tmp_path / name).write_text(json.dumps(run(name, **PRICED, budget=own)))
    last = aosctl("plan", "a", "b").stdout.splitlines()[-1]
    assert last.startswith("All 2 runs")
    assert words in last
