"""The TCP connection to one supervisor, and the listener that accepts it.

Each supervisor connects once, with a token of its own. Agents can reach the listener too, so it
accepts only while a supervisor is expected, and closes whatever else connects.
"""

import asyncio
import hmac
import itertools
import os
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.sandbox import wire
from aos_operator.proctor.sandbox.wire import Frame, Kind, Operation, WireError
from aos_operator.protocol.pod_layout import LOOPBACK

# The supervisor shares the sandbox's CPU limit, so removing a large folder under load can take a while.
MAX_SILENCE_SECONDS = 120
_MAX_UNIDENTIFIED = 8
# A starved supervisor's kernel still acknowledges. If its node does not, the connection ends before the
# silence can be charged to an agent.
_UNREACHABLE_SECONDS, _KEEP_ALIVE_SECONDS = 90, 10

T = TypeVar("T")


class Reply(NamedTuple):
    value: int  # a negated errno if the request failed
    payload: bytes

    def check(self, path: str = "") -> "Reply":
        if self.value < 0:
            raise OSError(-self.value, os.strerror(min(-self.value, 4095)), path or None)
        return self


class Connection(asyncio.Protocol):
    hello: wire.Hello

    def __init__(self, identify: Callable[["Connection"], str | None]) -> None:
        """`identify` returns the name of the container that sent the greeting, or None to reject it."""
        self.container = ""
        self._identify = identify
        self._loop = asyncio.get_running_loop()
        self._reader = wire.FrameReader()
        self._ids = itertools.count(1)
        self._pending: dict[int, tuple[asyncio.Future[Reply], list[bytes]]] = {}
        self._silent_seconds = 0
        self._watchdog: asyncio.TimerHandle | None = None
        self.lost: asyncio.Future[SandboxLostError] = self._loop.create_future()
        # Receives the OUTPUT, PIPED, EXIT and FLOOD frames of each command, by its number.
        self.listeners: dict[int, Callable[[Frame], None]] = {}

    def next_id(self) -> int:
        return next(self._ids)

    def send(
        self,
        operation: Operation,
        *numbers: int,
        strings: Iterable[str] = (),
        data: bytes = b"",
        id: int | None = None,
    ) -> asyncio.Future[Reply]:
        """Send a request, to be carried out in order. Pass the future to `result`, or drop it."""
        id = id or self.next_id()
        request, reply = (
            wire.encode_request(id, operation, numbers, strings, data),
            self._loop.create_future(),
        )
        if self.lost.done():
            reply.set_result(Reply(0, b""))
            return reply
        self._pending[id] = reply, []
        self._transport.write(request)
        self._watchdog = self._watchdog or self._loop.call_later(1, self._count_silence)
        return reply

    async def result(self, reply: asyncio.Future[Reply]) -> Reply:
        answer = await reply
        if self.lost.done():
            raise self.lost.result()
        return answer

    async def ask(self, operation: Operation, *numbers: int, strings: Iterable[str] = ()) -> Reply:
        return await self.result(self.send(operation, *numbers, strings=strings))

    def decode(self, decoder: Callable[[bytes], T], reply: Reply) -> T:
        try:
            return decoder(reply.payload)
        except WireError as error:
            self._lose(f"the supervisor's reply makes no sense: {error}", exited=True)
            raise self.lost.result() from error

    def close(self) -> None:
        """End the connection, which ends the container."""
        self._lose("the proctor closed its connection", exited=True)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self.proctor_host: str = transport.get_extra_info("sockname")[0]

    def connection_lost(self, exc: Exception | None) -> None:
        self._lose("the sandbox's container ended", exited=True)

    def data_received(self, data: bytes) -> None:
        self._silent_seconds = 0
        try:
            for frame in self._reader.feed(data):
                (self._handle if self.container else self._greet)(frame)
        except WireError as error:
            self._lose(f"the supervisor's reply makes no sense: {error}", exited=True)

    def _greet(self, frame: Frame) -> None:
        self.hello = wire.decode_hello(frame)
        if not (container := self._identify(self)):
            raise WireError("its token is wrong")
        self.container = container

    def _handle(self, frame: Frame) -> None:
        if frame.kind not in (Kind.PART, Kind.DONE):
            if listener := self.listeners.get(frame.id):
                listener(frame)
        elif frame.id in self._pending:
            reply, parts = self._pending[frame.id]
            parts.append(frame.payload)
            if frame.kind is Kind.DONE:
                del self._pending[frame.id]
                if not reply.cancelled():
                    reply.set_result(Reply(frame.value, b"".join(parts)))

    def _count_silence(self) -> None:
        """Count one-second waits, so that a freeze of the whole node or proctor uses up only one of them."""
        self._silent_seconds = self._silent_seconds + 1 if self._pending else 0
        self._watchdog = self._loop.call_later(1, self._count_silence) if self._pending else None
        if self._silent_seconds > MAX_SILENCE_SECONDS:
            self._lose(f"the sandbox did not answer within {MAX_SILENCE_SECONDS}s", exited=False)

    def _lose(self, message: str, *, exited: bool) -> None:
        if self.lost.done():
            return
        self.lost.set_result(SandboxLostError(message, exited=exited, container=self.container))
        self._transport.abort()
        for reply, _ in self._pending.values():
            if not reply.done():
                reply.set_result(Reply(0, b""))
        self._pending.clear()


def _configure(peer: socket.socket) -> None:
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if peer.getsockname()[0] != LOOPBACK:
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
            peer.setsockopt(socket.IPPROTO_TCP, option, _KEEP_ALIVE_SECONDS)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _UNREACHABLE_SECONDS)


class Listener:
    def __init__(self, listening: socket.socket) -> None:
        self._socket = listening
        self._expected: dict[str, tuple[str, asyncio.Future[Connection]]] = {}  # by token
        self._unidentified: list[Connection] = []
        self._accepting: asyncio.Task[None] | None = None

    async def accept(self, token: str, container: str) -> Connection:
        """Wait, with no timeout, for the supervisor that has `token`. Calls may overlap."""
        accepted: asyncio.Future[Connection] = asyncio.get_running_loop().create_future()
        self._expected[token] = container, accepted
        self._accepting = self._accepting or asyncio.create_task(self._take_connections())
        try:
            return await accepted
        finally:
            del self._expected[token]
            if not self._expected and self._accepting:
                self._accepting.cancel()
                self._accepting = None
                self._close_unidentified(keep=0)

    async def _take_connections(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            with suppress(OSError):
                peer, _ = await loop.sock_accept(self._socket)
                _configure(peer)
                _, connection = await loop.connect_accepted_socket(lambda: Connection(self._identify), peer)
                self._unidentified.append(connection)
            self._close_unidentified(keep=len(self._expected) + _MAX_UNIDENTIFIED)
            await asyncio.sleep(0.001)

    def _identify(self, connection: Connection) -> str | None:
        for token, (container, accepted) in self._expected.items():
            if not accepted.done() and hmac.compare_digest(connection.hello.token, token.encode()):
                accepted.set_result(connection)
                return container
        return None

    def _close_unidentified(self, keep: int) -> None:
        self._unidentified = [it for it in self._unidentified if not it.container]
        while len(self._unidentified) > keep:
            self._unidentified.pop(0).close()
