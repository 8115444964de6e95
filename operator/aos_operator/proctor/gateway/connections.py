"""Accepts agents' connections, and hands each to the HTTP server when there is room for its request.

A connection carries one request. Until it is handed over, the request stays in the kernel's buffer, so
waiting costs the proctor almost no memory.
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

# For a connection's request line and headers to arrive. A paused agent may need all of it.
MAX_HEAD_SECONDS = 15 * 60.0
_ACCEPT_RETRY_SECONDS = 0.05
_MAX_HEADERS = 64


@dataclass
class Connection:
    clock: Clock
    caller: Caller | None
    refusal: tuple[int, str] | None = None  # the status and message that its request must get
    waited: float = 0.0  # on the gateway's limits, and not yet in the journal
    handler: asyncio.Task[Any] | None = None
    closed: asyncio.Event = field(default_factory=asyncio.Event)

    @asynccontextmanager
    async def holding(self, amount: int, *capacities: Capacity) -> AsyncIterator[Callable[[int], None]]:
        """As Capacity.borrowed, from each in turn. Adds up the time spent waiting."""
        loans: list[Callable[[int], None]] = []

        def keep_only(kept: int) -> None:
            for loan in loans:
                loan(kept)

        async with AsyncExitStack() as held:
            for capacity in capacities:
                began, waits = self.clock.now(), capacity.would_wait(amount)
                try:
                    loans.append(await held.enter_async_context(capacity.borrowed(amount)))
                finally:
                    self.waited += self.clock.now() - began if waits else 0.0
            yield keep_only


Handler = Callable[[web.BaseRequest, Connection], Awaitable[web.StreamResponse]]


class _OneRequestServer(web.Server):
    """Answers with `Connection: close`, since idle connections would fill the room that requests need."""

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
        self.is_malformed = message.method == "UNKNOWN"  # aiohttp's stand-in for what it could not parse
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
        """`find_caller` gets the first segment of a request's path."""
        self._handle = handle
        self._find_caller = find_caller
        self._ledger = ledger
        self._clock = clock
        self._open_requests = Capacity(limits.MAX_POD_OPEN_REQUESTS)
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        """On exit the listener is closed, and every handler has been cancelled and has returned."""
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
            await _readable(listener)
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
                self._refuse_long_head(peer, caller)
            elif caller is None:
                await self._hand_over(peer, connection)
            else:
                await self._serve_agent(peer, connection, caller)

    def _refuse_long_head(self, peer: socket.socket, caller: Caller | None) -> None:
        """Answered here, since the HTTP server would read it all into memory first."""
        status = HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
        if caller:
            message = f"a request's headers may be at most {limits.MAX_HEAD_BYTES // 1024} KiB"
            self._ledger.record_refusal(caller, self._clock.now(), status, message)
        peer.recv(2**20)  # Closing with unread bytes would reset the connection, and lose the answer.
        peer.send(f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: 0\r\n\r\n".encode())

    async def _serve_agent(self, peer: socket.socket, connection: Connection, caller: Caller) -> None:
        caller.load.connections += 1
        try:
            if caller.load.connections > limits.MAX_AGENT_CONNECTIONS:
                message = f"an agent may have at most {limits.MAX_AGENT_CONNECTIONS} requests open"
                connection.refusal = HTTPStatus.TOO_MANY_REQUESTS, message
                await self._hand_over(peer, connection)
            else:
                await self._hand_over(peer, connection, caller.load.open_requests)
        finally:
            caller.load.connections -= 1
            if connection.waited:
                self._ledger.record_delay(caller, self._clock.now(), connection.waited)

    async def _hand_over(self, peer: socket.socket, connection: Connection, *own: Capacity) -> None:
        async with connection.holding(1, *own, self._open_requests):
            server = _OneRequestServer(self._handle, connection)
            transport, _ = await asyncio.get_running_loop().connect_accepted_socket(server, peer)
            try:
                await connection.closed.wait()
            finally:
                transport.abort()  # which cancels the handler
                await connection.closed.wait()
                if connection.handler:
                    await asyncio.wait([connection.handler])
                if connection.caller and server.is_malformed:
                    message = f"a request must be valid HTTP, with at most {_MAX_HEADERS} headers"
                    self._ledger.record_refusal(
                        connection.caller, self._clock.now(), HTTPStatus.BAD_REQUEST, message
                    )


async def _peek_at_head(peer: socket.socket) -> tuple[str, bool]:
    """The first segment of the request's path, and whether its head is over the limit. Consumes nothing."""
    pause = 0.001
    while True:
        await _readable(peer)
        head = peer.recv(limits.MAX_HEAD_BYTES, socket.MSG_PEEK)
        if not head:
            raise ConnectionAbortedError
        # What is not HTTP counts as whole, so that the HTTP server refuses it at once.
        is_whole = b"\r\n\r\n" in head or b"\n\n" in head or not head[:1].isupper()
        if is_whole or len(head) == limits.MAX_HEAD_BYTES:
            return head[:256].partition(b"/")[2].partition(b"/")[0].decode("latin-1"), not is_whole
        del head
        await asyncio.sleep(pause := min(2 * pause, 1.0))


async def _readable(it: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(it, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(it)
