import pytest
import yaml

from aos_operator import sdk
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.reuse import ISOLATED_FROM, RETRY_OF, reuse_problems
from tests.runs import ROOT, run, task, workload

MODEL = {"name": "m", "url": "http://a/v1"}
BASE = {"tasks": [task("a"), task("b")], "agent": {"kind": "command", "command": "true"}, "model": MODEL}


@pytest.mark.parametrize(
    ("changes", "for_isolated", "for_retry"),
    [
        (
            {"parallelism": 9, "model": MODEL | {"url": "http://b/v1"}, "pod": {"nodeSelector": {"a": "b"}}},
            None,
            None,
        ),
        ({"scoring": {"exclude": ["a"]}}, None, "spec.scoring"),
        ({"seed": 1}, None, "spec.seed"),
        ({"policies": [{"kind": "Sequential"}]}, None, "spec.policies"),
        ({"workloads": [workload()]}, None, "spec.workloads"),
        ({"model": MODEL | {"name": "other"}}, "spec.model", "spec.model"),
        ({"model": {"name": "m", "scripted": {}}}, "spec.model.scripted", "spec.model.scripted"),
        ({"machine": {"cpu": 2}}, "spec.machine", "spec.machine"),
        ({"budget": {"perTask": {"turns": 1}}}, "spec.budget.perTask", "spec.budget.perTask"),
        ({"tasks": [task("a", test="false"), task("b")]}, "spec.suite", "spec.suite"),
        ({"tasks": [task("c")]}, "spec.isolated.from", "spec.suite.select"),
    ],
)
def test_what_may_differ_from_the_earlier_run(changes, for_isolated, for_retry):
    earlier, plan = validate_manifest(run(**BASE)), validate_manifest(run(**BASE | changes))
    found = [
        next((it.field for it in reuse_problems(plan, earlier, field)), None)
        for field in (ISOLATED_FROM, RETRY_OF)
    ]
    assert found == [for_isolated, for_retry]


def test_the_papers_ablation_may_take_the_isolated_trials_of_its_first_run():
    files = sorted((ROOT / "examples/paper").iterdir())
    assert [len(sdk.validate(it).manifests) for it in files] == [1, 1]
    stand_in = {"suite": {"builtin": "starter"}, "machine": {"sharing": "Container"}}
    manifests = [yaml.safe_load(it.read_text()) for it in files]
    first, second = (validate_manifest(it | {"spec": it["spec"] | stand_in}) for it in manifests)
    assert second.spec.isolated.from_ == manifests[0]["metadata"]["name"]
    assert list(reuse_problems(second, first, ISOLATED_FROM)) == []


def test_a_trial_budget_must_be_as_in_the_earlier_run():
    earlier, plan = (
        validate_manifest(run(**BASE | {"policies": [], "budget": {"perTrial": {"turns": it}}}))
        for it in (1, 2)
    )
    assert [it.field for it in reuse_problems(plan, earlier, RETRY_OF)] == ["spec.budget.perTrial"]
