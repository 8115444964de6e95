"""The agent's configuration in examples/small-model.yaml, applied as mini-swe-agent applies it."""

import re

import jinja2
import pytest
import yaml

from aos_operator import sdk
from aos_operator.agents import prompts
from aos_operator.embedded.models import server
from tests.runs import ROOT

SPEC = yaml.safe_load((ROOT / "examples/small-model.yaml").read_text())["spec"]
CONFIG = yaml.safe_load(SPEC["agent"]["env"]["AGENT_CONFIG"])


def test_it_can_be_planned():
    ((_, plan),) = sdk.validate(ROOT / "examples/small-model.yaml").plans
    assert len(plan.used_tasks) == 12


def test_the_model_is_asked_the_same_whatever_the_machine_and_the_time():
    task = prompts.for_solver("Some machine.") + "Make tea."
    asked = jinja2.Template(CONFIG["agent"]["instance_template"]).render(task=task)
    assert asked == "Write a bash command for this task: Make tea."


@pytest.mark.parametrize(
    "answer", ["ls -a", "```bash\nls -a\n```", "Try:\n```\nls -a\n```\nor\n```sh\nls\n```", "```sh\nls -a"]
)
def test_an_answer_holds_one_command(answer):
    found = re.findall(CONFIG["model"]["action_regex"], answer, re.DOTALL)
    assert [it.strip() for it in found] == ["ls -a"]


def test_one_trial_has_the_server_and_leaves_a_slot_for_the_probe():
    assert SPEC["parallelism"] == 1
    assert max(policy.get("slots", 1) for policy in SPEC["policies"]) < server.SLOTS
