"""JSON-RPC over a command's pipes, one message a line. What the peer can cost the proctor is bounded."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import msgspec
from msgspec import Raw, Struct

from aos_operator.proctor.buffers import Spool
from aos_operator.proctor.sandbox.pipes import Pipes
from aos_operator.timing import Wakeup, first_of

# A longer line is skipped. It is most likely the notice of a tool's result, which needs no answer.
MAX_LINE_BYTES = 8 * 2**20
# Beyond a burst of one second's worth, output is read no faster. A short line counts as _MIN_LINE_COST bytes.
MAX_BYTES_PER_SECOND, _MIN_LINE_COST = 8 * 2**20, 1024
# A peer that leaves this much of its input unread gets no more answers.
_MAX_UNSENT_BYTES = 2**20
_MAX_ID_BYTES = 1024
# Decoded lists take many times their size, so larger parts of a message are not decoded into them.
_MAX_PART_BYTES = 2**20
METHOD_NOT_FOUND = -32601

T = TypeVar("T")
_ABSENT = Raw(b"")


class _Error(Struct):
    code: int = 0
    message: str = ""
    data: Raw = _ABSENT


class _Message(Struct):
    jsonrpc: str
    id: Raw = _ABSENT
    method: str = ""
    params: Raw = _ABSENT
    result: Raw = _ABSENT
    error: _Error | None = None


class RpcError(Exception):
    """The peer answered a request with an error, or with a result of the wrong shape."""

    def __init__(self, method: str, text: str, code: int = 0) -> None:
        super().__init__(f"the agent answered {method} with {text}")
        self.code = code


class Handler(Protocol):
    def answer(self, method: str, params: Raw) -> object | None:
        """Return a request's result, or None if there is no such method."""

    def notice(self, method: str, params: Raw) -> None: ...

    def stray(self, line: bytes) -> None:
        """Take a line that is no message."""


def decode(part: Raw | bytes, shape: type[T], max_bytes: int = _MAX_PART_BYTES) -> T | None:
    """Return None if the JSON is too large, or not of that shape."""
    try:
        return msgspec.json.decode(part, type=shape) if len(part) <= max_bytes else None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


class Lines:
    """Splits output into lines. A line that is too long is replaced by a note."""

    def __init__(self) -> None:
        self._start = Spool()
        self._size = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        *ends, rest = data.split(b"\n")
        for end in ends:
            size, self._size = self._size + len(end), 0
            line = bytes(self._start) + end if size > len(end) else end
            if self._start:
                self._start.clear()
            yield line if size <= MAX_LINE_BYTES else f"[a line of {size} bytes was skipped]".encode()
        self._size += len(rest)
        if rest and self._size <= MAX_LINE_BYTES:
            self._start += rest


class Peer:
    def __init__(self, pipes: Pipes, handler: Handler) -> None:
        self._pipes = pipes
        self._handler = handler
        self._ids = itertools.count(1)
        self._pending: dict[int, Callable[[_Message], None]] = {}
        self._unsent = bytearray()
        self._has_unsent = Wakeup()

    async def serve(self) -> None:
        """Exchange messages until the command has ended and all of its output is handled."""
        await first_of(self._read(), self._write())

    async def ask(self, method: str, params: object, shape: type[T]) -> T:
        """Raises RpcError. It never returns if the peer ends first, so run it beside `serve`."""
        id, answered = next(self._ids), asyncio.Queue[_Message]()
        self._pending[id] = answered.put_nowait
        self._send({"id": id, "method": method, "params": params})
        reply = await answered.get()
        if error := reply.error:
            details = bytes(error.data)[:1000].decode(errors="replace").removeprefix("null")
            raise RpcError(
                method, f"error {error.code}: {error.message[:1000]} {details}".strip(), error.code
            )
        # Some agents answer null where the result has no required field.
        if (result := decode(b"{}" if bytes(reply.result) == b"null" else reply.result, shape)) is None:
            raise RpcError(method, f"an invalid result: {bytes(reply.result)[:200].decode(errors='replace')}")
        return result

    def tell(self, method: str, params: object) -> None:
        self._send({"method": method, "params": params})

    def _send(self, message: dict[str, object]) -> None:
        self._unsent += msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n"
        self._has_unsent.notify()

    async def _write(self) -> None:
        while True:
            if not self._unsent:
                await self._has_unsent.wait()
            data, self._unsent = bytes(self._unsent), bytearray()
            await self._pipes.write(data)

    async def _read(self) -> None:
        lines, paid_until = Lines(), 0.0
        while data := await self._pipes.read():
            paid_until = max(paid_until, time.monotonic() - 1) + len(data) / MAX_BYTES_PER_SECOND
            for line in lines.feed(data):
                self._handle(line)
                paid_until += max(0, _MIN_LINE_COST - len(line)) / MAX_BYTES_PER_SECOND
                await asyncio.sleep(max(0.0, paid_until - time.monotonic()))
            await asyncio.sleep(max(0.0, paid_until - time.monotonic()))
        for line in lines.feed(b"\n"):
            self._handle(line)

    def _handle(self, line: bytes) -> None:
        message = decode(line, _Message, MAX_LINE_BYTES)
        if message is None or len(message.id) > _MAX_ID_BYTES:
            self._handler.stray(line)
        elif not message.method:
            if deliver := self._pending.pop(decode(message.id, int) or 0, None):
                deliver(message)
            else:
                self._handler.stray(line)
        elif not message.id:
            self._handler.notice(message.method, message.params)
        elif len(self._unsent) < _MAX_UNSENT_BYTES:
            result = self._handler.answer(message.method, message.params)
            unknown = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
            self._send({"id": message.id, **(unknown if result is None else {"result": result})})
