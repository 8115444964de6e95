"""The adapter for `kind: command`, which runs the shell text in agent.command."""

from aos_operator.agents.adapter import Adapter, StepContext
from aos_operator.agents.launch import Launch
from aos_operator.agents.task_settings import launch_with_settings, mcp_json
from aos_operator.api.agent import Agent
from aos_operator.api.endpoint import ModelApi


def _launch(agent: Agent, context: StepContext | None) -> Launch:
    assert agent.command is not None
    return launch_with_settings(agent.command, mcp_json, context)


ADAPTER = Adapter(_launch, apis=tuple(ModelApi))
