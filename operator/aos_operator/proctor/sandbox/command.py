"""One command in the sandbox: its output, and how it ended."""

import asyncio
from contextlib import suppress
from typing import Any

from aos_operator.proctor.buffers import OUTPUT_BYTES_AT_EACH_END, BoundedOutput
from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.sandbox.connection import Connection
from aos_operator.proctor.sandbox.pipes import Pipes
from aos_operator.proctor.sandbox.wire import Frame, Kind, Operation
from aos_operator.protocol.pod_layout import HARNESS_FOLDER

COMMANDS_FOLDER = f"{HARNESS_FOLDER}/commands"
_CANNOT_START = 126


class Command:
    def __init__(self, connection: Connection, *, is_piped: bool = False) -> None:
        """If it `is_piped`, `output` takes only its standard error."""
        self._connection = connection
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.number = connection.next_id()
        self.folder = f"{COMMANDS_FOLDER}/{self.number}"  # for its files; removed when it is closed
        self.has_files = False
        self.output = BoundedOutput(OUTPUT_BYTES_AT_EACH_END)
        self.pipes = Pipes(connection, self.number) if is_piped else None
        self.pid: int | None = None  # of its first process, once that has started
        self.exit_code: int | None = None  # 128 plus the signal, if one ended it
        self.flood_size = 0  # its processes or threads, if the supervisor killed it for their number
        connection.listeners[self.number] = self._handle

    @property
    def has_ended(self) -> bool:
        return self._ended.done()

    async def wait(self, timeout: float | None) -> bool:
        """Return whether the command ended in time. Processes that it left running may still write output."""
        lost = self._connection.lost
        endings: list[asyncio.Future[Any]] = [self._ended, lost]
        await asyncio.wait(endings, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if lost.done() and not self.has_ended:
            raise lost.result()
        return self.has_ended

    async def sandbox_lost(self) -> SandboxLostError:
        return await asyncio.shield(self._connection.lost)

    def fail_to_start(self, reason: str) -> None:
        self.output.add(f"{reason}\n".encode(errors="replace"))
        self._end(_CANNOT_START)

    def close(self) -> None:
        """Stop taking its output. Its processes are left as they are."""
        del self._connection.listeners[self.number]
        self._connection.send(Operation.RELEASE, self.number)
        if self.has_files:
            self._connection.send(Operation.REMOVE, strings=[self.folder])

    def _handle(self, frame: Frame) -> None:
        if frame.kind is Kind.OUTPUT:
            self.output.skip(max(0, frame.value))
            self.output.add(frame.payload)
        elif frame.kind is Kind.PIPED and self.pipes:
            self.pipes.add_output(frame.payload)
        elif frame.kind is Kind.FLOOD:
            self.flood_size = frame.value
        elif frame.kind is Kind.EXIT:
            self._end(frame.value)

    def _end(self, exit_code: int) -> None:
        self.exit_code = exit_code
        if self.pipes:
            self.pipes.end()
        with suppress(asyncio.InvalidStateError):
            self._ended.set_result(None)
