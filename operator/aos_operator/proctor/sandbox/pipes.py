"""A command's standard input and output, where they carry a protocol and are no part of its log."""

import asyncio
import errno
from collections import deque

from aos_operator.proctor.sandbox.connection import Connection
from aos_operator.proctor.sandbox.wire import CHUNK_BYTES, Operation
from aos_operator.timing import Wakeup

_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.002, 0.25


class Pipes:
    def __init__(self, connection: Connection, command: int) -> None:
        self._connection = connection
        self._command = command
        self._unread: deque[bytes] = deque()
        self._has_ended = False
        self._changed = Wakeup()

    async def read(self) -> bytes:
        """Return more output, or nothing once the command has ended. The command blocks unless it is read."""
        if not self._unread:
            self._connection.send(Operation.READ_PIPE, self._command)
        while not self._unread and not self._has_ended:
            await self._changed.wait()
        return self._unread.popleft() if self._unread else b""

    async def write(self, data: bytes) -> None:
        """Wait until the pipe has taken all of `data`, or the command has closed it."""
        pause = _MIN_RETRY_SECONDS
        while data:
            request = self._connection.send(Operation.WRITE_PIPE, self._command, data=data[:CHUNK_BYTES])
            written = (await self._connection.result(request)).value
            if written == -errno.EAGAIN:
                await asyncio.sleep(pause)
                pause = min(2 * pause, _MAX_RETRY_SECONDS)
            elif written < 0:
                return
            else:
                data, pause = data[written:], _MIN_RETRY_SECONDS

    def add_output(self, data: bytes) -> None:
        self._unread.append(data)
        self._changed.notify()

    def end(self) -> None:
        self._has_ended = True
        self._changed.notify()
