"""The agent processes in one sandbox: their files, their access to the model, and their output."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext

from aos_operator.agents.launch import Launch
from aos_operator.link.messages import Begin, Offer
from aos_operator.proctor.agent_script import run_script, write_prompt
from aos_operator.proctor.command import Command
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.journal import PodJournal
from aos_operator.proctor.live_queue import LiveQueue
from aos_operator.proctor.output import KEPT_AT_EACH_END
from aos_operator.proctor.sandbox import ChoreError, Sandbox
from aos_operator.stream.events import Ended
from aos_operator.stream.terms import Cause, Outcome

MANAGER = ""  # in place of a task's id, for the agent that manages the stream

# Output is held in memory until its agent ends, so beyond this many at once each keeps less.
_MANY_AGENTS = 32
_KEPT_AMONG_MANY = 4 * 1024

ModelAccess = Callable[[str], AbstractContextManager[dict[str, str]]]


def no_model(_: str) -> AbstractContextManager[dict[str, str]]:
    return nullcontext({})


class Agents:
    def __init__(
        self, sandbox: Sandbox, journal: PodJournal, queue: LiveQueue, rules: Begin, model: ModelAccess
    ) -> None:
        self._sandbox = sandbox
        self._journal = journal
        self._queue = queue
        self._rules = rules
        self._model = model
        self._any_has_run = False
        self.running: dict[str, tuple[Command, ExitStack]] = {}

    async def deliver(self, offer: Offer) -> bool:
        """Copies a task's files in. If that fails, the task has ended."""
        uploads = offer.inputs + offer.launch.uploads
        try:
            if uploads:
                await self._sandbox.deliver(uploads, offer.workdir)
        except ChoreError as error:
            message = f"the task's files could not be copied in: {error}"
            if not self._any_has_run:
                raise InterruptedTrialError(Cause.SANDBOX_UNUSABLE, message) from error
            ending = Ended(
                at=self._queue.clock.now(), task=offer.task, outcome=Outcome.SANDBOX_BROKEN, message=message
            )
            self._queue.report(ending)
            return False
        return True

    async def start_solver(self, offer: Offer) -> Command:
        limit = self._rules.time_limit
        deadline = min(limit, self._queue.clock.now() + offer.timeout) if offer.timeout else limit
        env = {"AOS_TASK_ID": offer.task}
        return await self._start(offer.task, offer.launch, offer.workdir, offer.instruction, deadline, env)

    async def start_manager(self, launch: Launch, workdir: str | None, mcp_url: str) -> Command:
        return await self._start(
            MANAGER, launch, workdir, None, self._rules.time_limit, {"AOS_MCP_URL": mcp_url}
        )

    def put_away(self, task: str) -> None:
        command, resources = self.running.pop(task)
        resources.close()
        self._journal.keep_output(self._queue.clock.now(), task, "agent", command.output)

    async def _start(
        self,
        task: str,
        launch: Launch,
        workdir: str | None,
        instruction: str | None,
        deadline: float,
        env: Mapping[str, str],
    ) -> Command:
        kept = KEPT_AT_EACH_END if len(self.running) < _MANY_AGENTS else _KEPT_AMONG_MANY
        resources = ExitStack()
        command = resources.enter_context(self._sandbox.command(kept))
        self.running[task] = command, resources
        self._any_has_run = True
        agent, unix_deadline = self._rules.agent, self._queue.clock.unix_origin + deadline
        told = write_prompt(command.folder, agent.briefing, instruction, unix_deadline)
        told |= resources.enter_context(self._model(task))
        await command.start(run_script(launch.script, command.folder, workdir, {**agent.env, **env, **told}))
        return command
