"""Serves the dispatcher's tools over MCP's streamable HTTP, at a URL that only the manager is told."""

import asyncio
import json
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

from aos_operator.proctor.dispatcher.pool import Pool
from aos_operator.proctor.dispatcher.sessions import DISCONNECTED_KEY, MAX_SESSIONS, SessionMiddleware
from aos_operator.protocol.pod_layout import http_url
from aos_operator.stream.policies import ExtraTool

# These limits keep an agent from exhausting the proctor's memory with connections or request bodies.
_MAX_CONNECTIONS = 256
_MAX_REQUEST_BYTES = 32 * 1024
_MAX_WAIT_SECONDS = 7 * 24 * 3600


def _tools(
    pool: Pool, extras: Collection[ExtraTool], read_machine: Callable[[], object]
) -> list[Callable[..., Any]]:
    # The agent reads these docstrings as the tools' descriptions. Each tool is a coroutine, because the SDK
    # would run a plain function in a thread.
    async def todo_next(ctx: Context[Any, Any], timeout_sec: int = 60) -> str:
        """Claim the oldest waiting task and get its instruction. Waits up to timeout_sec for one.
        timed_out means that more may come. The task_id <FINISH> means that the stream is over."""
        return json.dumps(
            await pool.next(max(0, min(timeout_sec, _MAX_WAIT_SECONDS)), _disconnect_check(ctx))
        )

    async def todo_list() -> str:
        """List the tasks that have arrived, with their status."""
        return json.dumps(pool.rows())

    async def todo_update(task_id: str, status: str, note: str = "") -> str:
        """Report a task that you claimed as "completed" or "failed". A task can be reported once."""
        return json.dumps(pool.update(task_id, status, note))

    async def todo_get(task_id: str) -> str:
        """Show one task that has arrived, with its instruction if you have claimed it."""
        return json.dumps(pool.get(task_id))

    async def todo_status() -> str:
        """Show the seconds since the stream began, whether it is over, and the tasks' count by status."""
        return json.dumps(pool.status())

    async def todo_peek(task_id: str) -> str:
        """Read a waiting task's instruction without claiming it. Its files come when it is claimed."""
        return json.dumps(pool.peek(task_id))

    async def todo_claim(ctx: Context[Any, Any], task_id: str) -> str:
        """Claim a waiting task of your choice and get its instruction."""
        return json.dumps(await pool.claim(task_id, _disconnect_check(ctx)))

    async def todo_return(task_id: str) -> str:
        """Hand a claimed task back to the queue. It is graded only if it is claimed again."""
        return json.dumps(pool.return_task(task_id))

    async def todo_start(task_id: str) -> str:
        """Start a fresh agent on a task that you claimed, in that task's own container, and return at once.
        The task ends when that agent does. todo_update on the task stops the agent."""
        return json.dumps(pool.start(task_id))

    async def todo_wait(ctx: Context[Any, Any], timeout_sec: int = 60) -> str:
        """Wait up to timeout_sec until an agent that you started ends or a new task arrives.
        Shows the tasks that have ended since the last call, those still running, and how many wait."""
        return json.dumps(
            await pool.wait(max(0, min(timeout_sec, _MAX_WAIT_SECONDS)), _disconnect_check(ctx))
        )

    async def machine_status() -> str:
        """Show the machine's CPU and memory, and how much of each is in use."""
        return json.dumps(read_machine())

    optional: dict[ExtraTool, Callable[..., Any]] = {
        ExtraTool.PEEK: todo_peek,
        ExtraTool.CLAIM: todo_claim,
        ExtraTool.RETURN: todo_return,
        ExtraTool.MACHINE: machine_status,
    }
    tools: list[Callable[..., Any]] = [todo_next, todo_list, todo_update, todo_get, todo_status]
    if pool.start_solver:
        tools += [todo_start, todo_wait]
    return tools + [optional[extra] for extra in extras]


def _disconnect_check(ctx: Context[Any, Any]) -> Callable[[], bool]:
    request = ctx.request_context.request
    assert request is not None
    disconnected: asyncio.Event = request.scope[DISCONNECTED_KEY]
    return disconnected.is_set


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Install no signal handlers, because the proctor has its own."""
        yield


@asynccontextmanager
async def serving(
    listener: socket.socket, pool: Pool, extras: Collection[ExtraTool], read_machine: Callable[[], object]
) -> AsyncIterator[str]:
    """Run the MCP server until the block ends, and yield its URL."""
    mcp: MCPServer[Any] = MCPServer("aos-pool", log_level=None)
    for tool in _tools(pool, extras, read_machine):
        mcp.add_tool(tool, description=" ".join((tool.__doc__ or "").split()), structured_output=False)
    # Other tasks' agents, and perhaps other pods, can reach the port.
    (host, port, *_), path = listener.getsockname(), f"/{secrets.token_hex(12)}/mcp"
    app = mcp.streamable_http_app(
        streamable_http_path=path,
        host=host,
        max_request_body_size=_MAX_REQUEST_BYTES,
        session_idle_timeout=None,
        max_sessions=2 * MAX_SESSIONS,
    )
    config = uvicorn.Config(
        SessionMiddleware(app),
        interface="asgi3",
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_keep_alive=_MAX_WAIT_SECONDS,
        timeout_graceful_shutdown=1,
    )
    server = _Server(config)
    # asyncio disables Nagle's algorithm only on sockets that it created. With it on, each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield http_url(host, port) + path
    finally:
        server.should_exit = True
        await pool.close()
        await running
