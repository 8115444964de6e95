"""The adapter for `kind: acp` and for each kind that is a preset. They speak the Agent Client Protocol."""

from functools import partial

from aos_operator.agents.adapter import Adapter, StepContext
from aos_operator.agents.launch import AcpSession, Launch
from aos_operator.agents.preset import overlay, prelude, settings_for
from aos_operator.agents.task_settings import SKILLS_VARIABLE
from aos_operator.api.agent import Agent
from aos_operator.api.endpoint import ModelApi
from aos_operator.api.preset import Settings
from aos_operator.suites.task import McpTransport

_NO_DISPATCHER = "it takes no MCP server over HTTP, so it cannot call the dispatcher's tools"


def _launch(agent: Agent, api: ModelApi | None, _: Agent, context: StepContext | None) -> Launch:
    """The task's MCP servers go in the protocol. That has no field for skills, so a variable names them."""
    assert agent.command is not None
    script, settings = agent.command, Settings()
    if preset := agent.preset:
        settings = settings_for(preset, api)
        if preset.desktop and context and context.task.desktop:
            settings = overlay(settings, preset.desktop)
        script = prelude(settings, agent.env, preset.skills_folder) + script
    servers, skills = (context.task.mcp_servers, context.task.skills_folder) if context else ((), "")
    session = AcpSession(settings.mode or "", servers, settings.auth_method or "")
    return Launch(script, env={SKILLS_VARIABLE: skills} if skills else {}, acp=session)


def adapter_for(agent: Agent, api: ModelApi | None) -> Adapter:
    """`agent` is resolved, so it has a command, and the preset of its kind. `api` is that of the model."""
    launch = partial(_launch, agent, api)
    if (preset := agent.preset) is None:
        return Adapter(launch, tuple(ModelApi), speaks_acp=True)
    start = prelude(settings_for(preset, api), agent.env, preset.skills_folder)
    transports = tuple(map(McpTransport, preset.mcp_transports))
    return Adapter(
        launch=launch,
        apis=tuple(it.api for it in preset.apis) or tuple(ModelApi),
        needs_model=bool(preset.apis),
        why_cannot_manage="" if McpTransport.HTTP in transports else _NO_DISPATCHER,
        version_command=start + preset.version_command if preset.version_command else "",
        mcp_transports=transports,
        takes_skills=bool(preset.skills_folder),
        speaks_acp=True,
    )
