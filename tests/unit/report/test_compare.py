import json

import pytest

from tests.runs import workload
from tests.stand_ins.sample_runs import MODEL, rush
from tests.stand_ins.stored_run import Work, stored_run


@pytest.fixture
def compare(aosctl, tmp_path):
    """Compares a run in which all pass with one that differs as given."""

    def run(*flags, work=lambda *_: Work(), lost=lambda _: None, **spec):
        usual = {"attempts": 5, "model": MODEL}
        folders = (
            stored_run(tmp_path / "a", rush("a", **usual)),
            stored_run(tmp_path / "b", rush("b", **usual | spec), work, lost),
        )
        result = aosctl("compare", *folders, *flags, "--output", "json")
        return result.exit_code, json.loads(result.stdout)

    return run


def worse(trial, task):
    return Work(0.5 if task == "a" and trial.attempt > 1 else 1)


@pytest.mark.parametrize(
    ("flags", "code"), [([], 0), (["--fail-on-drop", 10], 0), (["--fail-on-drop", 9.9], 1)]
)
def test_a_drop_is_paired_by_task_and_can_fail_a_gate(compare, flags, code):
    found, said = compare(*flags, work=worse, model=MODEL | {"serving": {"quantisation": "int4"}})
    scores = {it["setting"]: it["scores"] for it in said["rows"]}
    assert (found, scores["fixed-2"]["difference"], scores["fixed-2"]["tasks"]) == (code, -10, {"a": -40})
    assert scores["fixed-2"]["interval"][0] < -10 < scores["fixed-2"]["interval"][1]
    assert (scores["isolated"]["interval"], "too little" in scores["isolated"]["note"]) == (None, True)
    assert said["cardDifferences"] == {"serving": ["", "quantisation: int4"]}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"ids": "abce"}, "suite"),
        ({"machine": {"sharing": "Quota"}}, "machine"),
        ({"workloads": [workload(limit="26s")]}, "timeLimits"),
        ({"workloads": [workload(dict.fromkeys("abcd", "1s"), limit="25s")]}, "workloads"),
        ({"grading": {"rewardKey": "lenient"}}, "grading"),
        ({"budget": {"perTrial": {"turns": 9}}}, "trialBudget"),
    ],
)
def test_unlike_runs_are_refused_unless_forced(compare, spec, field):
    code, said = compare(**spec)
    assert (code, said["rows"], field in said["reasons"][0], field in said["cardDifferences"]) == (
        5,
        [],
        True,
        True,
    )
    code, said = compare("--force", **spec)
    assert (code, len(said["rows"])) == (0, 3)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lost": lambda _: "no image"}, "run b is Failed"),
        ({"lost": lambda trial: trial.attempt == 1 and "evicted"}, "20% of the score has no pair"),
        ({"lost": lambda trial: trial.policy == "fixed-2" and "evicted"}, "fixed-2 has nothing to pair"),
        ({"work": lambda *_: Work(None)}, "100% of the score has no pair or a grader error"),
        ({"policies": [{"kind": "Fixed"}]}, "only A has w/sequential"),
    ],
)
def test_a_gate_tells_an_invalid_measurement_from_a_regression(compare, changes, words):
    code, said = compare("--fail-on-drop", 1, **{"work": worse} | changes)
    assert (code, said["verdict"]) == (5, "invalid")
    assert words in said["reasons"][0]


def test_a_gate_that_could_never_fail_is_refused(aosctl):
    assert aosctl("compare", "a/", "b/", "--fail-on-drop", "nan").exit_code == 2
    assert aosctl("compare", "a/", "b/", "c/", "--fail-on-drop", 1).exit_code == 2


def test_a_grid_shows_the_spread_due_to_the_model_and_to_the_harness(aosctl, tmp_path):
    rewards = {("big", "x"): 1, ("big", "y"): 0.9, ("small", "x"): 0.5, ("small", "y"): 0.4}
    folders = [
        stored_run(
            tmp_path / (model + harness),
            rush(
                "nightly",
                policies=[],
                model=MODEL | {"name": model},
                agent={"kind": "command", "command": harness},
            ),
            lambda *_, reward=reward: Work(reward),
        )
        for (model, harness), reward in rewards.items()
    ]
    score, _ = json.loads(aosctl("compare", *folders, "-o", "json").stdout)["spread"]
    assert (score["figure"], score["dueToModel"], score["dueToHarness"]) == ("score", 50, 10)


def test_another_spelling_of_a_limit_is_no_difference(compare):
    code, said = compare(
        isolated={"timeLimit": "1h30m"}, machine={"sharing": "Container", "memory": "8192Mi"}
    )
    assert (code, said["cardDifferences"]) == (0, {})


def test_a_short_workload_that_is_lost_weighs_as_much_as_a_long_one(aosctl, tmp_path):
    ids = [f"t{n}" for n in range(20)]
    workloads = [
        workload(name="long", tier="t", tasks=ids[1:]),
        workload(name="short", tier="t", tasks=ids[:1]),
    ]
    a = stored_run(tmp_path / "a", rush("a", ids, workloads=workloads))
    b = stored_run(
        tmp_path / "b", rush("b", ids, workloads=workloads), lost=lambda it: it.workload == "short" and "gone"
    )
    assert "50% of the score" in aosctl("compare", a, b, "--fail-on-drop", 0).stderr
    assert aosctl("compare", a, a, "--fail-on-drop", 0).exit_code == 5
