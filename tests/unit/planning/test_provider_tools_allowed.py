"""Which runs may use the tools that a provider runs, and what their agents and cards are told."""

import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.planning.assignment import build_begin
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.reuse import ISOLATED_FROM, reuse_problems
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import compute_suite_digest
from tests.runs import run
from tests.stand_ins.sample_runs import MODEL, rush
from tests.task_folders import SANDBOX, harbor_task

TOKENS = {"prices": {"input": 1, "output": 2}}
TOOLS = {"prices": {"input": 1, "output": 2, "providerToolCall": 0.01}}
AGENT = {"kind": "command", "command": "true"}


def plan_for(model, mode="Public"):
    return validate_manifest(rush(agent=AGENT, model=MODEL | model, network={"mode": mode}))


def begin_messages(plan):
    """What each pod is told, alone and in streams."""
    trials = plan.trials("run")
    assert len({it.setting for it in trials}) == 2
    return [build_begin(plan, it, plan.trial_tasks(it)[0], probe_model=False) for it in trials]


@pytest.mark.parametrize(
    ("model", "mode", "is_allowed"),
    [({}, "Public", True), (TOOLS, "Public", True), (TOKENS, "Public", False), (TOOLS, "ModelOnly", False)],
)
def test_tools_need_the_internet_and_a_price_alone_and_in_a_stream(model, mode, is_allowed):
    for it in begin_messages(plan_for(model, mode)):
        assert (it.model.has_internet, it.model.allows_provider_tools) == (mode == "Public", is_allowed)
        assert it.agent.env["AOS_PROVIDER_TOOLS"] == str(int(is_allowed))


def test_the_price_reaches_the_gateway():
    assert begin_messages(plan_for(TOOLS))[0].model.prices.tool_call == 0.01


def test_a_task_that_forbids_the_internet_forbids_the_tools(tmp_path):
    suite, _ = read_folder(harbor_task(tmp_path, SANDBOX + "allow_internet = false"))
    plan = validate_manifest(
        run(suite={"digest": compute_suite_digest(suite)}, agent=AGENT, model=MODEL), suite
    )
    assert not any(it.model.allows_provider_tools for it in begin_messages(plan))


def test_a_model_that_always_searches_is_rejected_before_the_run():
    with pytest.raises(InvalidInputError, match="remove :online"):
        plan_for({"name": "m:online"}, "ModelOnly")


def test_trials_are_not_reused_from_a_run_that_had_other_tools():
    (problem,) = reuse_problems(plan_for(TOOLS), plan_for(TOKENS), ISOLATED_FROM)
    assert problem.field == "spec.model.prices.providerToolCall"


@pytest.mark.parametrize(
    ("url", "provider"),
    [
        ("https://api.openai.com/v1", "OpenAI"),
        ("https://eu.api.openai.com:443/v1", "OpenAI"),
        ("https://ours.openai.azure.com/openai/v1", "Azure"),
        ("https://api.openai.com.example/v1", ""),
        ("http://proxy/api.openai.com/v1", ""),
    ],
)
def test_the_agent_is_told_the_provider_behind_the_gateway(url, provider):
    assert begin_messages(plan_for({"url": url}))[0].agent.env["AOS_MODEL_PROVIDER"] == provider
