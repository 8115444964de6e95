"""The adapter for `kind: acp`, whose agent.command speaks the Agent Client Protocol."""

from aos_operator.agents.adapter import Adapter, StepContext
from aos_operator.agents.launch import AcpSession, Launch
from aos_operator.agents.task_settings import SKILLS_VARIABLE
from aos_operator.api.agent import Agent
from aos_operator.api.endpoint import ModelApi


def acp_launch(script: str, context: StepContext | None, *, mode: str = "", auth_method: str = "") -> Launch:
    """The task's MCP servers go in the protocol. That has no field for skills, so a variable names them."""
    servers, skills = (context.task.mcp_servers, context.task.skills_folder) if context else ((), "")
    return Launch(
        script, env={SKILLS_VARIABLE: skills} if skills else {}, acp=AcpSession(mode, servers, auth_method)
    )


def _launch(agent: Agent, context: StepContext | None) -> Launch:
    assert agent.command is not None
    return acp_launch(agent.command, context)


ADAPTER = Adapter(_launch, apis=tuple(ModelApi), speaks_acp=True)
