"""A campaign's cap in a pod's allowance, and in `aosctl validate`, `plan` and `retry`."""

import json

import pytest
from typer.testing import CliRunner

from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.problems import InvalidInputError
from aos_operator.cli.main import app
from aos_operator.planning.budgets import compute_allowance
from aos_operator.planning.design import build_design
from aos_operator.planning.manifests import validate_manifest
from aos_operator.sdk.reruns import stored_manifests
from aos_operator.store.runs import RUN_FORMAT, StoredRun
from aos_operator.stream.spend import Funds, Spend
from tests.runs import run
from tests.unit.journals import record_of

UNPRICED = {"name": "m", "url": "http://m/v1"}
MODEL = UNPRICED | {"prices": {"input": 1, "output": 1}}
DOLLAR = 10**9


def labelled(name="run", campaign="spring", model=MODEL, **spec):
    manifest = run(name, agent={"kind": "command", "command": "true"}, model=model, policies=[], **spec)
    manifest["metadata"]["labels"] = {CAMPAIGN_LABEL: campaign} if campaign else {}
    return manifest


def aosctl(command, folder, *manifests):
    files = [folder / f"{it['metadata']['name']}.json" for it in manifests]
    for file, manifest in zip(files, manifests, strict=True):
        file.write_text(json.dumps(manifest))
    return CliRunner().invoke(app, [command, *map(str, files)])


@pytest.mark.parametrize(
    ("own", "left", "expected"),
    [
        (None, 8, ("budget.campaignUsd", 2 * DOLLAR, False)),
        (3, 8, ("budget.campaignUsd", 2 * DOLLAR, False)),
        (1, 8, ("budget.usd", DOLLAR, False)),
        (3, 0, ("budget.campaignUsd", 1, True)),
        (0, 1e-9, ("budget.usd", 1, True)),
    ],
)
def test_a_pod_gets_the_smaller_of_its_slices_of_the_run_and_of_the_campaign(own, left, expected):
    plan = validate_manifest(labelled(budget={"usd": own}))
    funds = Funds("budget.campaignUsd", round(left * DOLLAR), pods=4)
    given = compute_allowance(plan, plan.spec.budget, Spend(), 1, record_of(), "p", funds)
    assert (given.run_field, given.run.nanodollars, given.is_run_used_up) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"campaign": None}, "campaignUsd: needs the label aos-operator.dev/campaign"),
        ({"model": UNPRICED}, "needs model.prices"),
        ({"grading": {"judge": UNPRICED}}, "campaignUsd: needs grading.judge.prices"),
    ],
)
def test_a_cap_that_could_not_hold_is_rejected(changes, message):
    with pytest.raises(InvalidInputError, match=message):
        validate_manifest(labelled(budget={"campaignUsd": 5}, **changes))


def test_validate_warns_of_different_caps_and_of_a_run_that_cannot_be_counted(tmp_path):
    result = aosctl(
        "validate",
        tmp_path,
        labelled("a", budget={"campaignUsd": 9}),
        labelled("b", budget={"campaignUsd": 5}),
        labelled("c", model=UNPRICED),
        labelled("d", "autumn", model=UNPRICED),
    )
    assert result.exit_code == 0
    assert "the 5 USD of b holds" in result.stderr
    assert "run c would be suspended: spec.model.prices" in result.stderr
    assert "run d" not in result.stderr


@pytest.mark.parametrize(
    ("others", "total"),
    [
        ([labelled("b", budget={"campaignUsd": 50}), labelled("c")], "at most 50.00 USD"),
        ([labelled("b", budget={"campaignUsd": 70})], "at most 70.00 USD"),
        ([labelled("b", "autumn", budget={"campaignUsd": 70, "usd": 7})], "at most 57.00 USD"),
        ([labelled("b"), labelled("c", None)], "No bound on cost is known for c."),
    ],
)
def test_plan_counts_a_cap_once_for_all_its_runs(tmp_path, others, total):
    result = aosctl("plan", tmp_path, labelled("a", budget={"campaignUsd": 50}), *others)
    assert "at most 50.00 USD by budget.campaignUsd" in result.stdout
    assert total in result.stdout.splitlines()[-1]


def test_a_retry_does_not_bring_back_a_cap_that_may_have_been_raised_since():
    manifest = labelled(budget={"campaignUsd": 5, "usd": 2})
    plan = validate_manifest(manifest)
    stored = StoredRun(RUN_FORMAT, "", "", manifest | {"spec": plan.spec.to_json()}, build_design(plan))
    assert stored_manifests(stored, None).run["spec"]["budget"] == {"usd": 2}
