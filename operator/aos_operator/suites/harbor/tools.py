"""Reads what a Harbor task gives its agent besides a shell: MCP servers, skills and a desktop."""

from collections.abc import Sequence

from msgspec.structs import replace

from aos_operator.suites.harbor.config import EnvironmentTable, McpServerTable
from aos_operator.suites.paths import UnsupportedError
from aos_operator.suites.ports import HARNESS_PORTS, LOOPBACK_NAMES, url_address
from aos_operator.suites.task import (
    DESKTOP_SERVER,
    MAIN_SERVICE,
    Desktop,
    Environment,
    McpServer,
    McpTransport,
    Task,
)

_TRANSPORT_ALIASES = {"http": McpTransport.HTTP}


def with_tools(task: Task, table: EnvironmentTable, field: str) -> Task:
    if table.mcp_servers:
        task = _with_mcp_servers(task, table.mcp_servers, f"{field}.mcp_servers")
    if desktop := table.desktop:
        if any(it.name == DESKTOP_SERVER for it in task.mcp_servers):
            raise UnsupportedError(
                f"{field}.mcp_servers has one named {DESKTOP_SERVER}, as the desktop's tools are; rename it"
            )
        task = replace(task, desktop=Desktop(desktop.width, desktop.height, tuple(desktop.programs)))
    return replace(task, skills_folder=table.skills_dir)


def _with_mcp_servers(task: Task, tables: Sequence[McpServerTable], field: str) -> Task:
    """Add the servers. The port of each that runs in the task becomes one of its container's."""
    # As in an agent's settings, a later server replaces an earlier one of its name.
    servers = {it.name: _read_server(it, f"{field}[{index}]") for index, it in enumerate(tables)}
    addresses = [address for it in servers.values() if (address := url_address(it.url))]

    def listening(environment: Environment, *names: str) -> Environment:
        own = {name.lower() for name in (*names, *environment.hostnames)}
        ports = {port for host, port in addresses if host in own}
        if taken := sorted(ports.intersection(HARNESS_PORTS)):
            raise UnsupportedError(f"{field} uses port {taken[0]}, which is the harness's; choose another")
        return replace(environment, ports=tuple(sorted({*environment.ports, *ports})))

    task = replace(
        task,
        mcp_servers=tuple(servers.values()),
        environment=listening(task.environment, MAIN_SERVICE, *LOOPBACK_NAMES),
        services=tuple(replace(it, environment=listening(it.environment, it.name)) for it in task.services),
    )
    hosts_by_port: dict[int, str] = {}
    for host, port in addresses:
        if host in {it.name.lower() for it in task.services} and hosts_by_port.setdefault(port, host) != host:
            raise UnsupportedError(
                f"{field} has {hosts_by_port[port]} and {host} both on port {port}, but a task's containers "
                "share one loopback; move one to another port"
            )
    return task


def _read_server(table: McpServerTable, field: str) -> McpServer:
    transport = _TRANSPORT_ALIASES.get(table.transport) or McpTransport(table.transport)
    if transport is McpTransport.STDIO:
        return McpServer(table.name, transport, command=table.command, args=tuple(table.args))
    if table.headers:
        raise UnsupportedError(
            f"{field}.headers cannot be given to an agent; let the server take "
            "requests without them, or reach it through a stdio server"
        )
    if not url_address(table.url.strip()):
        raise UnsupportedError(f"{field}.url must be such as http://HOST:PORT/mcp")
    return McpServer(table.name, transport, table.url.strip())
