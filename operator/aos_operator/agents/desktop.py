"""The MCP server by which an agent drives its task's desktop. Its source is in cua/."""

from aos_operator.api.agent import AgentKind, Coordinates
from aos_operator.api.run import RunSpec
from aos_operator.suites.task import DESKTOP_PROGRAM, DESKTOP_SERVER, McpServer, McpTransport


def desktop_server(spec: RunSpec) -> McpServer:
    # This is the default of ALE v1.1.
    prefers_pixels = spec.agent.kind is AgentKind.CODEX and not (
        spec.model and "gemini" in spec.model.name.lower()
    )
    in_pixels = spec.agent.coordinates is Coordinates.PIXELS if spec.agent.coordinates else prefers_pixels
    return McpServer(
        DESKTOP_SERVER, McpTransport.STDIO, command=DESKTOP_PROGRAM, args=("--pixels",) * in_pixels
    )
