"""Accepts agents' connections, and passes each to the HTTP server when there is capacity for its request.

A connection carries one request. While it waits, the request stays in the kernel's buffer, so waiting costs
the proctor almost no memory.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from aiohttp import web
from aiohttp.http import RawRequestMessage

from aos_operator.proctor.gateway import limits
from aos_operator.proctor.gateway.ledger import Caller, Ledger
from aos_operator.proctor.gateway.limits import Capacity
from aos_operator.timing import Clock

# The timeout for a request's line and headers. It is long because a policy may pause an agent mid-request.
MAX_HEAD_SECONDS = 15 * 60.0
_ACCEPT_RETRY_SECONDS = 0.05
_MAX_HEADERS = 64


@dataclass
class Connection:
    clock: Clock
    caller: Caller | None
    # If set, the status and message with which to reject the request.
    rejection: tuple[int, str] | None = None
    waited: float = 0.0  # seconds spent waiting for capacity that are not yet in the journal
    handler: asyncio.Task[Any] | None = None
    closed: asyncio.Event = field(default_factory=asyncio.Event)

    @asynccontextmanager
    async def reserve(self, amount: int, *capacities: Capacity) -> AsyncIterator[Callable[[int], None]]:
        """Reserve `amount` of each capacity in turn, like Capacity.reserve, and add any wait to `waited`."""
        shrinkers: list[Callable[[int], None]] = []

        def shrink_to(new_amount: int) -> None:
            for shrink in shrinkers:
                shrink(new_amount)

        async with AsyncExitStack() as stack:
            for capacity in capacities:
                started, waits = self.clock.now(), capacity.would_wait(amount)
                try:
                    shrinkers.append(await stack.enter_async_context(capacity.reserve(amount)))
                finally:
                    self.waited += self.clock.now() - started if waits else 0.0
            yield shrink_to


Handler = Callable[[web.BaseRequest, Connection], Awaitable[web.StreamResponse]]


class _OneRequestServer(web.Server):
    """Responds with `Connection: close`, because idle connections would use up the limit on open requests."""

    def __init__(self, handle: Handler, connection: Connection) -> None:
        super().__init__(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            auto_decompress=False,
            max_headers=_MAX_HEADERS,
            read_bufsize=16 * 1024,
        )
        self._handle_request, self._connection = handle, connection
        self._make_plain_request, self.request_factory = self.request_factory, self._make_last_request
        self.is_malformed = False

    def _make_last_request(self, message: RawRequestMessage, *more: Any) -> web.BaseRequest:
        self.is_malformed = message.method == "UNKNOWN"  # aiohttp's placeholder for an unparsable request
        return self._make_plain_request(message._replace(should_close=True), *more)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._connection.handler = asyncio.current_task()
        return await self._handle_request(request, self._connection)

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._connection.closed.set()


class Connections:
    def __init__(
        self, handle: Handler, find_caller: Callable[[str], Caller | None], ledger: Ledger, clock: Clock
    ) -> None:
        """`find_caller` looks up an agent by its token, which is the first segment of a request's path."""
        self._handle = handle
        self._find_caller = find_caller
        self._ledger = ledger
        self._clock = clock
        self._open_requests = Capacity(limits.MAX_POD_OPEN_REQUESTS)
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        """Accept connections until the block ends. Then cancel every handler, wait for it, and close the
        listener.
        """
        listener.setblocking(False)
        listener.listen(socket.SOMAXCONN)
        accepting = asyncio.create_task(self._accept(listener))
        try:
            yield
        finally:
            tasks = [accepting, *self._tasks]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            listener.close()

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            await _wait_readable(listener)
            try:
                while len(self._tasks) < limits.MAX_POD_CONNECTIONS:
                    self._start(listener.accept()[0])
            except BlockingIOError:
                continue
            except OSError:
                pass  # Out of file descriptors. The connection stays in the listener's backlog.
            await asyncio.sleep(_ACCEPT_RETRY_SECONDS)

    def _start(self, peer: socket.socket) -> None:
        peer.setblocking(False)
        task = asyncio.create_task(self._serve(peer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: peer.close())

    async def _serve(self, peer: socket.socket) -> None:
        with suppress(OSError):
            async with asyncio.timeout(MAX_HEAD_SECONDS):
                token, is_too_long = await _peek_at_head(peer)
            connection = Connection(self._clock, caller := self._find_caller(token))
            if is_too_long:
                self._reject_long_head(peer, caller)
            elif caller is None:
                await self._serve_request(peer, connection)
            else:
                await self._serve_agent(peer, connection, caller)

    def _reject_long_head(self, peer: socket.socket, caller: Caller | None) -> None:
        """Respond directly, because the HTTP server would first read all the headers into memory."""
        status = HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
        if caller:
            message = f"a request's headers may be at most {limits.MAX_HEAD_BYTES // 1024} KiB"
            self._ledger.record_rejection(caller, self._clock.now(), status, message)
        peer.recv(2**20)  # Closing with unread bytes would reset the connection and lose the response.
        peer.send(f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: 0\r\n\r\n".encode())

    async def _serve_agent(self, peer: socket.socket, connection: Connection, caller: Caller) -> None:
        caller.load.connections += 1
        try:
            if caller.load.connections > limits.MAX_AGENT_CONNECTIONS:
                message = f"an agent may have at most {limits.MAX_AGENT_CONNECTIONS} requests open"
                connection.rejection = HTTPStatus.TOO_MANY_REQUESTS, message
                await self._serve_request(peer, connection)
            else:
                await self._serve_request(peer, connection, caller.load.open_requests)
        finally:
            caller.load.connections -= 1
            if connection.waited:
                self._ledger.record_delay(caller, self._clock.now(), connection.waited)

    async def _serve_request(
        self, peer: socket.socket, connection: Connection, *agent_capacities: Capacity
    ) -> None:
        async with connection.reserve(1, *agent_capacities, self._open_requests):
            server = _OneRequestServer(self._handle, connection)
            transport, _ = await asyncio.get_running_loop().connect_accepted_socket(server, peer)
            try:
                await connection.closed.wait()
            finally:
                transport.abort()  # This cancels the handler.
                await connection.closed.wait()
                if connection.handler:
                    await asyncio.wait([connection.handler])
                if connection.caller and server.is_malformed:
                    message = f"a request must be valid HTTP, with at most {_MAX_HEADERS} headers"
                    self._ledger.record_rejection(
                        connection.caller, self._clock.now(), HTTPStatus.BAD_REQUEST, message
                    )


async def _peek_at_head(peer: socket.socket) -> tuple[str, bool]:
    """Return the agent's token from the request's path, and whether the request's head is over the limit.

    The bytes stay in the socket for the HTTP server to read.
    """
    pause = 0.001
    while True:
        await _wait_readable(peer)
        head = peer.recv(limits.MAX_HEAD_BYTES, socket.MSG_PEEK)
        if not head:
            raise ConnectionAbortedError
        # Anything that is not HTTP counts as complete, so that the HTTP server rejects it at once.
        is_complete = b"\r\n\r\n" in head or b"\n\n" in head or not head[:1].isupper()
        if is_complete or len(head) == limits.MAX_HEAD_BYTES:
            return head[:256].partition(b"/")[2].partition(b"/")[0].decode("latin-1"), not is_complete
        del head
        await asyncio.sleep(pause := min(2 * pause, 1.0))


async def _wait_readable(sock: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sock, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sock)
