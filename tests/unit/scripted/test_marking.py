"""Every result of a dry run says that it is one, and none can stand in for a real run's."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from aos_operator import sdk
from aos_operator.api.campaign import account_of
from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.problems import InvalidInputError
from aos_operator.api.scripted import SCRIPTED_NOTE
from aos_operator.cli.main import app
from aos_operator.controller.campaigns import Campaigns
from aos_operator.controller.kube.objects import Key
from aos_operator.planning.assignment import build_offer
from aos_operator.planning.manifests import validate_manifest
from tests.runs import run
from tests.stand_ins.sample_runs import MODEL, noisy_run, rush
from tests.stand_ins.talking_run import LAST_WORDS, talking_run

PRICES = {"input": 1.0, "output": 5.0}
# It has the real model's name, as a user's would who changed nothing else.
DRY = {"name": MODEL["name"], "scripted": {}, "prices": PRICES}
AGENT = {"kind": "command", "command": "solve"}


def aosctl(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def everything_in(folder):
    return b"".join(it.read_bytes() for it in folder.rglob("*.json") if it.is_file()).decode()


@pytest.fixture(scope="module")
def dry(tmp_path_factory):
    return noisy_run(tmp_path_factory.mktemp("runs"), "dry", model=DRY)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return noisy_run(tmp_path_factory.mktemp("runs"), "real")


def test_the_report_and_its_card_say_so(dry, real):
    report = json.loads(aosctl("report", dry, "-o", "json").stdout)
    assert SCRIPTED_NOTE in report["notes"]
    assert (report["card"]["model"], report["card"]["scripted"]) == ("m (scripted)", "yes, a dry run")
    assert "scripted" not in aosctl("report", real, "-o", "json").stdout


def test_every_row_of_a_table_says_so(dry, real):
    with pytest.warns(sdk.AosWarning, match="dry: The model is scripted"):
        rows = sdk.load(dry, real).results()
    assert set(zip(rows["model"], rows["scripted"], strict=True)) == {("m (scripted)", True), ("m", False)}


def test_an_export_names_the_scripted_model_or_is_refused(tmp_path):
    folder = talking_run(tmp_path / "run", model=DRY)
    assert aosctl("export", folder, "--to", tmp_path / "harbor").exit_code == 0
    assert ('"m (scripted)"' in (held := everything_in(tmp_path / "harbor")), '"m"' in held) == (True, False)
    refused = aosctl("export", folder, "--format", "aos-bench", "--to", tmp_path / "other")
    assert (refused.exit_code, "scripted" in refused.stderr, (tmp_path / "other").exists()) == (
        2,
        True,
        False,
    )


def test_it_cannot_gate_a_real_run_even_by_force(dry, real):
    assert sdk.compare(real, dry).verdict == "invalid"
    forced = sdk.compare(real, dry, force=True, fail_on_drop=100)
    assert (forced.verdict, forced.reasons) == ("invalid", [forced.reasons[0]])
    assert "scripted" in forced.reasons[0]
    assert "dry is a dry run with a scripted model" in forced.finding.sentence
    assert (forced.summaries[1].cost_usd, forced.summaries[1].cost) == (
        None,
        "none, since its model is scripted",
    )


def test_it_is_ranked_apart_from_real_runs(tmp_path, dry, real):
    board = json.loads(aosctl("compare", real, dry, noisy_run(tmp_path, "third"), "-o", "json").stdout)
    assert {it["run"]: it["division"] for it in board["standings"]} == {"real": 1, "dry": 2, "third": 1}


def test_it_is_no_pilot_for_a_real_run_and_its_plan_is_free(tmp_path, dry):
    for name, model in (("real", MODEL), ("dry", DRY)):
        (tmp_path / name).write_text(yaml.safe_dump(rush(agent=AGENT, model=model)))
    assert "had a scripted model" in aosctl("plan", tmp_path / "real", "--pilot", dry, "--detect", 5).stderr
    assert "Cost: none, since the model is scripted." in aosctl("plan", tmp_path / "dry").stdout


@pytest.mark.parametrize(
    ("scripted", "options", "is_shown"),
    [({}, [], False), ({}, ["--with-graders"], True), ({"replies": [{"text": "a"}]}, [], True)],
)
def test_a_bundle_withholds_the_transcripts_that_hold_solutions(tmp_path, scripted, options, is_shown):
    folder = talking_run(tmp_path / "run", text="what the solution wrote", model={"scripted": scripted})
    assert aosctl("view", folder, "--bundle", tmp_path / "copy", *options).exit_code == 0
    held = everything_in(tmp_path / "copy/data")
    assert (LAST_WORDS in held, "using *" in held, SCRIPTED_NOTE in held) == (is_shown, is_shown, True)


@pytest.mark.parametrize(
    ("model", "is_sent"),
    [
        (MODEL, False),
        ({"scripted": {}}, True),
        ({"scripted": {"solve": False}}, False),
        ({"scripted": {"replies": [{"shell": "ls"}]}}, False),
        ({"scripted": {"replies": [{"shell": "ls"}], "solve": True}}, True),
    ],
)
def test_a_solution_goes_to_a_pod_only_if_the_scripted_model_runs_it(model, is_sent):
    offer = build_offer(validate_manifest(run(agent=AGENT, model=model)), "a", 1, 0)
    assert ("solve.sh" in [it.path for it in offer.files], bool(offer.solutions)) == (is_sent, is_sent)


@pytest.mark.anyio
async def test_its_dollars_are_not_the_campaigns():
    resource = run(model=DRY) | {"status": {"model": {"costUsd": 5}}}
    resource["metadata"] |= {"uid": "1", "labels": {CAMPAIGN_LABEL: "study"}}
    campaigns = Campaigns(None, print)
    campaigns.observe(Key("team", "run"), resource)
    assert (account_of(resource).nanodollars, await campaigns.member(Key("team", "run"))) == (0, None)


def test_with_no_api_stated_it_speaks_the_agents():
    agent = {"kind": "claude-code", "image": "a"}
    assert validate_manifest(run(agent=agent, model={"scripted": {}})).model_api == "Anthropic"
    with pytest.raises(InvalidInputError, match="speaks only Anthropic"):
        validate_manifest(run(agent=agent, model={"scripted": {}, "api": "Gemini"}))
