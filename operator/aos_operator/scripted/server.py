"""Serves a scripted model over HTTP."""

import asyncio
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from urllib.parse import unquote

from aiohttp import web

from aos_operator.outbound.inline_images import Text, text_of, view_of
from aos_operator.scripted.model import Request, Response
from aos_operator.scripted.script import TASK_HEADER

_MAX_MEMORY_BYTES = 2**20


@asynccontextmanager
async def serving(respond: Callable[[Request], Response], listener: socket.socket) -> AsyncIterator[None]:
    """Serve until the block ends. It asks for no key, so only its callers may be able to reach `listener`."""
    # A request's text can be 32 MiB, so only one is in memory at a time.
    reading = asyncio.Lock()

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        arrived, task = time.monotonic(), request.headers.get(TASK_HEADER)
        wants_events, task = request.query.get("alt") == "sse", task and unquote(task)
        async with reading:
            text = await _read_text(request)
            response = respond(
                Request(request.method, request.path, text.content, wants_events, task, text.images)
            )
            del text
        return await _send(request, response, arrived)

    runner = web.ServerRunner(
        web.Server(handle, handler_cancellation=True, access_log=None), shutdown_timeout=0.1
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
        yield
    finally:
        await runner.cleanup()


async def _read_text(request: web.BaseRequest) -> Text:
    with tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES) as file:
        async for chunk in request.content.iter_any():
            file.write(chunk)
        return text_of(view_of(file))


async def _send(request: web.BaseRequest, response: Response, arrived: float) -> web.StreamResponse:
    reply = web.StreamResponse(status=response.status, headers={"Content-Type": response.content_type})
    if response.status == HTTPStatus.TOO_MANY_REQUESTS:
        reply.headers["Retry-After"] = "1"
    with suppress(ConnectionError):
        for due, piece in response.pieces:
            if (wait := arrived + due - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            await reply.prepare(request)
            await reply.write(piece)
        if response.is_cut_short and request.transport:
            request.transport.close()
    return reply
