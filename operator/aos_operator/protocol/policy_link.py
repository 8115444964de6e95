"""The connection to a Custom policy's pod, from the proctor or, in a Quota stream, from the operator."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from aos_operator.protocol import policy_runner as runner
from aos_operator.protocol.messages import LINK_ERRORS, PolicyAccess
from aos_operator.protocol.policy import MAX_REPLY_BYTES, Conversation
from aos_operator.stream.policies.custom import Custom
from aos_operator.suites.task import Task

CONNECT_SECONDS = 60.0
# The runner enforces the policy's own limits, so a reply that is this much later is the cluster's fault.
GRACE_SECONDS = 5.0


class PolicyLostError(Exception):
    """The policy's pod is gone or silent. Only its status can show that the policy was to blame."""


class PolicyLink:
    """Each method may raise PolicyFailedError or PolicyLostError."""

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter | None = None

    def __init__(self, access: PolicyAccess, policy: Custom, definition_of: Callable[[str], Task]) -> None:
        self._access = access
        self._conversation = Conversation(access.program, policy, definition_of)
        self._has_question = asyncio.Event()
        self._awaits_reply = False
        policy.on_question = self._has_question.set

    async def open(self) -> None:
        """Connects, and runs the top level of the user's source unless that has been done."""
        if not self._access.host:
            raise PolicyLostError(f"the pod of policy {self._access.program.name} is gone")
        deadline = time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                await self._connect()
                break
            except PolicyLostError:
                self.close()
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.1)
        self._conversation.check(await self._exchange(self._conversation.opening(), runner.LOAD_SECONDS))

    async def run(self, on_answer: Callable[[], None]) -> None:
        """Gets each of the policy's questions answered, until it is cancelled."""
        while True:
            await self._has_question.wait()
            self._has_question.clear()
            for request in self._conversation.requests():
                self._conversation.check(reply := await self._exchange(request))
            self._conversation.answer(reply)
            on_answer()

    async def finish(self) -> bytes:
        """Returns what the policy printed. A decision that the stream's end overtook may still fail."""
        if self._awaits_reply:
            self._conversation.check(await self._exchange(b""))
        with suppress(PolicyLostError):
            return self._conversation.printed(await self._exchange(runner.END))
        return b""

    def close(self) -> None:
        if self._writer:
            self._writer.transport.abort()

    async def _connect(self) -> None:
        host, port = self._access.host, self._access.port
        try:
            async with asyncio.timeout(2):
                self._reader, self._writer = await asyncio.open_connection(host, port, limit=MAX_REPLY_BYTES)
        except LINK_ERRORS as error:
            raise self._lost(error) from error
        await self._exchange(f"{self._access.token}\n".encode())

    async def _exchange(self, request: bytes, limit: float = runner.DECISION_SECONDS) -> bytes:
        assert self._writer is not None
        self._writer.write(request)
        self._awaits_reply = True
        try:
            async with asyncio.timeout(limit + GRACE_SECONDS):
                reply = await self._reader.readuntil(b"\n")
        except (*LINK_ERRORS, asyncio.LimitOverrunError) as error:
            raise self._lost(error) from error
        self._awaits_reply = False
        return reply

    def _lost(self, error: Exception) -> PolicyLostError:
        name = self._access.program.name
        return PolicyLostError(f"no answer from the pod of policy {name} ({type(error).__name__})")
