"""The adapter for `kind: acp` and for each kind that is a preset. They speak the Agent Client Protocol."""

from functools import partial

from aos_operator.agents.adapter import Adapter, StepContext
from aos_operator.agents.launch import AcpSession, Launch
from aos_operator.agents.preset import prelude, settings_for
from aos_operator.agents.task_settings import SERVERS_VARIABLE, SKILLS_VARIABLE, mcp_json
from aos_operator.api.agent import Agent
from aos_operator.api.endpoint import ModelApi
from aos_operator.api.preset import Settings
from aos_operator.suites.task import McpTransport

_NO_DISPATCHER = "it takes no MCP server over HTTP, so it cannot call the dispatcher's tools"


def _launch(
    script: str, settings: Settings, _: Agent, context: StepContext | None, *, reads_file: bool = False
) -> Launch:
    """The task's MCP servers go in the protocol. That has no field for skills, so a variable names them."""
    servers, skills = (context.task.mcp_servers, context.task.skills_folder) if context else ((), "")
    in_file = [it for it in servers if reads_file and it.transport is McpTransport.STDIO]
    in_protocol = tuple(it for it in servers if it not in in_file)
    return Launch(
        script,
        env={SKILLS_VARIABLE: skills} if skills else {},
        files={SERVERS_VARIABLE: mcp_json(in_file)} if in_file else {},
        acp=AcpSession(settings.mode or "", in_protocol, settings.auth_method or ""),
    )


def adapter_for(agent: Agent, api: ModelApi | None) -> Adapter:
    """`agent` is resolved, so it has a command, and the preset of its kind. `api` is that of the model."""
    assert agent.command is not None
    if (preset := agent.preset) is None:
        return Adapter(partial(_launch, agent.command, Settings()), tuple(ModelApi), speaks_acp=True)
    settings = settings_for(preset, api)
    start = prelude(settings, agent.env, preset.skills_folder)
    by_file = [McpTransport.STDIO] if preset.reads_servers_file else []
    transports = tuple(dict.fromkeys([*map(McpTransport, preset.mcp_transports), *by_file]))
    return Adapter(
        launch=partial(_launch, start + agent.command, settings, reads_file=preset.reads_servers_file),
        apis=tuple(it.api for it in preset.apis) or tuple(ModelApi),
        needs_model=bool(preset.apis),
        why_cannot_manage="" if McpTransport.HTTP in transports else _NO_DISPATCHER,
        version_command=start + preset.version_command if preset.version_command else "",
        mcp_transports=transports,
        takes_skills=bool(preset.skills_folder),
        speaks_acp=True,
    )
