"""Requests to the sandbox's shell loop, over a pair of named pipes.

The sandbox mounts the shared volume read-only. It can write into a pipe there but cannot create, replace
or link anything, so the proctor never opens a path that the sandbox controls.
"""

import asyncio
import itertools
import os

from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.sandbox.pipes import Pipes

# The loop shares the sandbox's CPU limit, so under load an answer can take seconds.
ANSWER_SECONDS = 30
_LONGEST_ANSWER = 256
_MEDDLED = "something in the sandbox wrote to its link with the proctor"


class Channel:
    def __init__(self, pipes: Pipes) -> None:
        self.folder, self._requests, self._replies = pipes
        self._numbers = itertools.count(1)
        self._unread = b""
        self._awaited: dict[bytes, asyncio.Future[list[str]]] = {}
        self._lost: SandboxLostError | None = None

    async def connect(self) -> str:
        """Waits for the loop, for as long as the operator keeps the pod. Returns its source of readings."""
        asyncio.get_running_loop().add_reader(self._replies, self._read)
        (readings,) = await self._expect(0)
        # With their names gone, an agent that walks the file system cannot read a request by accident.
        for name in ("requests", "replies"):
            (self.folder / name).unlink()
        return readings

    def next_number(self) -> int:
        return next(self._numbers)

    async def ask(self, verb: str, number: int | None = None) -> list[str]:
        if self._lost:
            raise self._lost
        number = number or self.next_number()
        answer = self._expect(number)
        try:
            os.write(self._requests, f"{number} {verb}\n".encode())
            # Counted in short waits, so that a pause of the whole node or proctor uses up only one.
            for _ in range(ANSWER_SECONDS):
                await asyncio.wait([answer], timeout=1)
                if answer.done():
                    return answer.result()
            raise SandboxLostError(f"the sandbox did not answer within {ANSWER_SECONDS}s")
        except BlockingIOError as error:
            raise SandboxLostError("the sandbox has stopped reading requests") from error
        finally:
            self._awaited.pop(b"%d" % number, None)

    def _expect(self, number: int) -> asyncio.Future[list[str]]:
        answer = self._awaited[b"%d" % number] = asyncio.get_running_loop().create_future()
        return answer

    def _read(self) -> None:
        try:
            data = os.read(self._replies, 4096)
        except BlockingIOError:
            return
        if not data:
            self._lose(SandboxLostError("the sandbox's main process ended", exited=True))
            return
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            number, _, words = line.partition(b" ")
            if not number.isdigit():
                self._lose(SandboxLostError(_MEDDLED))
            elif (answer := self._awaited.pop(number, None)) and not answer.done():
                answer.set_result(words.decode(errors="replace").split())
        if len(self._unread) > _LONGEST_ANSWER:
            self._lose(SandboxLostError(_MEDDLED))

    def _lose(self, error: SandboxLostError) -> None:
        asyncio.get_running_loop().remove_reader(self._replies)
        self._lost = self._lost or error
        for answer in self._awaited.values():
            if not answer.done():
                answer.set_exception(error)
