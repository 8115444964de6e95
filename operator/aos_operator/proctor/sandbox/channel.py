"""Requests to the sandbox's shell loop, over a pair of named pipes.

The sandbox mounts the shared volume read-only. It can write into a pipe there but cannot create, replace
or link anything, so the proctor never opens a path that the sandbox controls.
"""

import asyncio
import itertools
import os

from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.sandbox.pipes import Pipes

# The loop shares the sandbox's CPU limit, so under load a reply can take seconds.
REPLY_TIMEOUT_SECONDS = 30
_MAX_REPLY_BYTES = 256
_TAMPERED = "something in the sandbox wrote to its link with the proctor"


class Channel:
    def __init__(self, pipes: Pipes) -> None:
        self.folder, self._requests, self._replies = pipes
        self._numbers = itertools.count(1)
        self._unread = b""
        self._pending: dict[bytes, asyncio.Future[list[str]]] = {}
        self._lost: SandboxLostError | None = None

    async def connect(self) -> str:
        """Wait, with no timeout, for the loop to start. Return the name of its source of CPU and memory
        readings.
        """
        asyncio.get_running_loop().add_reader(self._replies, self._read)
        (readings,) = await self._expect(0)
        # Unlink the pipes, so that an agent that walks the file system cannot read a request by accident.
        for name in ("requests", "replies"):
            (self.folder / name).unlink()
        return readings

    def next_number(self) -> int:
        return next(self._numbers)

    async def ask(self, verb: str, number: int | None = None) -> list[str]:
        """Send a request to the loop, and return the words of its reply."""
        if self._lost:
            raise self._lost
        number = number or self.next_number()
        reply = self._expect(number)
        try:
            os.write(self._requests, f"{number} {verb}\n".encode())
            # Count one-second waits, so that a freeze of the whole node or proctor uses up only one of them.
            for _ in range(REPLY_TIMEOUT_SECONDS):
                await asyncio.wait([reply], timeout=1)
                if reply.done():
                    return reply.result()
            raise SandboxLostError(f"the sandbox did not answer within {REPLY_TIMEOUT_SECONDS}s")
        except BlockingIOError as error:
            raise SandboxLostError("the sandbox has stopped reading requests") from error
        finally:
            self._pending.pop(b"%d" % number, None)

    def _expect(self, number: int) -> asyncio.Future[list[str]]:
        reply = self._pending[b"%d" % number] = asyncio.get_running_loop().create_future()
        return reply

    def _read(self) -> None:
        try:
            data = os.read(self._replies, 4096)
        except BlockingIOError:
            return
        if not data:
            self._mark_lost(SandboxLostError("the sandbox's main process ended", exited=True))
            return
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            number, _, words = line.partition(b" ")
            if not number.isdigit():
                self._mark_lost(SandboxLostError(_TAMPERED))
            elif (reply := self._pending.pop(number, None)) and not reply.done():
                reply.set_result(words.decode(errors="replace").split())
        if len(self._unread) > _MAX_REPLY_BYTES:
            self._mark_lost(SandboxLostError(_TAMPERED))

    def _mark_lost(self, error: SandboxLostError) -> None:
        asyncio.get_running_loop().remove_reader(self._replies)
        self._lost = self._lost or error
        for reply in self._pending.values():
            if not reply.done():
                reply.set_exception(error)
