"""Tells when an agent's work is over, and with what outcome: by its exit, or by its stop reason."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from aos_operator.grading.verdict import crlf_hint
from aos_operator.proctor.acp.rpc import RpcError
from aos_operator.proctor.acp.session import END_TURN, Session
from aos_operator.proctor.sandbox.command import Command
from aos_operator.stream.terms import Outcome
from aos_operator.stream.text import last_line, one_line
from aos_operator.suites.task import McpServer
from aos_operator.timing import first_of

_KILLED = 128 + 9


class Ending(NamedTuple):
    outcome: Outcome
    description: str
    exit_code: int | None = None

    @property
    def message(self) -> str:
        """The message for a task that ends so."""
        return "" if self.outcome is Outcome.COMPLETED else self.description


def ending_of_exit(exit_code: int | None, output: bytes) -> Ending:
    verb = "was killed" if exit_code == _KILLED else f"exited {exit_code}"
    last = last_line(output)
    description = f"the agent {verb}{crlf_hint(output)}" + (f": {last}" if last else "")
    return Ending(Outcome.COMPLETED if exit_code == 0 else Outcome.GAVE_UP, description, exit_code)


async def ending_of_turn(prompt: Callable[[], Awaitable[str]]) -> Ending:
    """`prompt` returns the stop reason."""
    try:
        reason = await prompt()
    except RpcError as error:
        return Ending(Outcome.GAVE_UP, one_line(str(error)))
    outcome = Outcome.COMPLETED if reason == END_TURN else Outcome.GAVE_UP
    return Ending(outcome, one_line(f"the agent stopped with the reason {reason}"))


class Work:
    """The work of an agent that is done when its command exits."""

    def __init__(self, command: Command) -> None:
        self.command = command

    async def wait(self, timeout: float | None) -> bool:
        """Return whether the work ended in time."""
        return await self.command.wait(timeout)

    def ending(self) -> Ending:
        return ending_of_exit(self.command.exit_code, self.command.output.content())


class Conversation(Work):
    """The work of an agent that speaks the Agent Client Protocol. Its process may outlive the work."""

    def __init__(
        self,
        command: Command,
        session: Session,
        folder: str,
        servers: Sequence[McpServer],
        prompt: str | None,
    ) -> None:
        """The work is the one turn on `prompt`. With none, it lasts until the agent exits."""
        super().__init__(command)
        self.session = session
        self._is_open = asyncio.Event()
        self._task = asyncio.create_task(self._run(folder, servers, prompt))

    @property
    def has_ended(self) -> bool:
        return self._task.done()

    async def wait(self, timeout: float | None) -> bool:
        await asyncio.wait([self._task], timeout=timeout)
        if self.has_ended:
            self._task.result()  # raises if the sandbox was lost
        return self.has_ended

    def ending(self) -> Ending:
        return self._task.result()

    async def ended(self) -> Ending:
        await self.wait(None)
        return self.ending()

    async def opened(self) -> Ending | None:
        """Wait until the session is open. Return the ending if that comes instead."""
        await first_of(self._is_open.wait(), self.wait(None))
        return None if self._is_open.is_set() else self.ending()

    def close(self) -> None:
        self._task.cancel()

    async def _run(self, folder: str, servers: Sequence[McpServer], prompt: str | None) -> Ending:
        async def talk() -> str:
            await self.session.open(folder, servers)
            self._is_open.set()
            return await (asyncio.Future() if prompt is None else self.session.prompt(prompt))

        return await first_of(ending_of_turn(talk), self._serve(), self._raise_if_lost())

    async def _serve(self) -> Ending:
        await self.session.peer.serve()
        # These agents exit 0 whatever became of the task.
        _, description, exit_code = super().ending()
        return Ending(Outcome.GAVE_UP, f"with {self.session.awaited} unanswered, {description}", exit_code)

    async def _raise_if_lost(self) -> Ending:
        raise await self.command.sandbox_lost()
