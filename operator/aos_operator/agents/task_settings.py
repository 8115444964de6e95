"""Hands a task's MCP servers and skills to an agent's script. No shell reads the task's text."""

import json
from collections.abc import Callable, Sequence

from aos_operator.agents.adapter import StepContext
from aos_operator.agents.launch import Launch
from aos_operator.api.agent import Agent
from aos_operator.suites.task import McpServer, McpTransport

SERVERS_VARIABLE = "AOS_MCP_SERVERS_FILE"
SKILLS_VARIABLE = "AOS_SKILLS_DIR"

# Returns the text of the file that tells one kind of agent of the servers.
ServersFormat = Callable[[Sequence[McpServer]], str]

_TYPES = {McpTransport.HTTP: "http", McpTransport.SSE: "sse", McpTransport.STDIO: "stdio"}


def launch_with_settings(script: str, servers_format: ServersFormat, context: StepContext | None) -> Launch:
    """Each variable is set only if the task has servers, or skills."""
    if context is None:
        return Launch(script)
    servers, skills = context.task.mcp_servers, context.task.skills_folder
    return Launch(
        script,
        env={SKILLS_VARIABLE: skills} if skills else {},
        files={SERVERS_VARIABLE: servers_format(servers)} if servers else {},
    )


def script_with_settings(
    script: str, servers_format: ServersFormat
) -> Callable[[Agent, StepContext | None], Launch]:
    """Return a `launch` for an agent whose script is the same in every run."""
    return lambda _, context: launch_with_settings(script, servers_format, context)


def address_of(server: McpServer) -> dict[str, str | list[str]]:
    """Return the keys on which the agents' settings agree."""
    if server.transport is McpTransport.STDIO:
        return {"command": server.command, "args": list(server.args)}
    return {"url": server.url}


def mcp_json(
    servers: Sequence[McpServer], more: Callable[[McpServer], dict[str, bool]] = lambda _: {}
) -> str:
    """Write the servers as in Claude Code's .mcp.json, which many other clients read too."""
    entries = {it.name: {"type": _TYPES[it.transport], **address_of(it), **more(it)} for it in servers}
    return json.dumps({"mcpServers": entries})
