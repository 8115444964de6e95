"""The agent processes in one sandbox: their files, their access to the model, and their output."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from aos_operator.agents.launch import BUNDLE_PROGRAMS, DEADLINE, Launch
from aos_operator.grading.verdict import crlf_hint
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import ChoreError
from aos_operator.proctor.sandbox.scripts import run_script
from aos_operator.proctor.sandbox.task_shell import TaskShell, prepare
from aos_operator.protocol.messages import Begin, Manager, Offer
from aos_operator.stream.events import Ended, name_for_step
from aos_operator.stream.queue import exclusion_events
from aos_operator.stream.terms import MANAGER, Cause, Outcome
from aos_operator.stream.text import last_line, one_line
from aos_operator.suites.task import Environment

_KILLED = (None, 128 + 9)


def outcome_of_exit(
    exit_code: int | None, output: bytes, *, oom_killed: bool, alone: bool
) -> tuple[Outcome, str]:
    """`oom_killed`: the kernel killed some process in the sandbox while this task ran.

    It does not say whose. So that counts against a task which was itself killed, or had no neighbour.
    """
    if exit_code == 0:
        return Outcome.COMPLETED, ""
    if oom_killed and (alone or exit_code in _KILLED):
        return Outcome.OUT_OF_MEMORY, "the kernel killed a process at the memory limit"
    return Outcome.GAVE_UP, describe_exit(exit_code, output)


def describe_exit(exit_code: int | None, output: bytes) -> str:
    ending = "was killed" if exit_code is None else f"exited {exit_code}"
    said = last_line(output)
    return f"the agent {ending}{crlf_hint(output)}" + (f": {said}" if said else "")


def write_prompt(folder: Path, briefing: str, instruction: str | None, deadline: float) -> dict[str, str]:
    """Returns the variables that name the files and the deadline, which is a Unix time."""
    clock_time = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(deadline))
    when = f"at {clock_time}, {max(0, round(deadline - time.time()))} seconds from now"
    files = {"AOS_PROMPT_FILE": ("prompt.md", briefing.replace(DEADLINE, when, 1) + (instruction or ""))}
    if instruction is not None:
        files["AOS_INSTRUCTION_FILE"] = ("instruction.md", instruction)
    env = {"AOS_DEADLINE": str(int(deadline))}
    for variable, (name, text) in files.items():
        (folder / name).write_bytes(text.encode())
        env[variable] = str(folder / name)
    return env


ModelAccess = Callable[[str], AbstractContextManager[dict[str, str]]]


def no_model(_: str) -> AbstractContextManager[dict[str, str]]:
    return nullcontext({})


class Agents:
    def __init__(
        self, shell: TaskShell, journal: PodJournal, queue: LiveQueue, rules: Begin, model: ModelAccess
    ) -> None:
        self._shell = shell
        self._journal = journal
        self._queue = queue
        self._rules = rules
        self._model = model
        self._any_has_run = False
        self._steps: dict[str, int] = {}
        self.running: dict[str, tuple[Command, ExitStack]] = {}

    async def prepare_ahead(self, offer: Offer) -> None:
        """Before the clock starts. Raises ChoreError if the task's set-up fails."""
        self._queue.prepared_instructions[offer.task] = await prepare(self._shell, offer, 0)

    async def prepare(self, offer: Offer, step: int = 0) -> bool:
        """If that fails, the task has ended."""
        if step == 0 and self._rules.owns_task:
            return True
        try:
            self._queue.prepared_instructions[offer.task] = await prepare(self._shell, offer, step)
        except ChoreError as error:
            now, message, task = self._queue.clock.now(), one_line(str(error)), self._queue.tasks[offer.task]
            # Once an agent has run it may be the cause, and only the task's isolated trial can tell.
            events = (
                [Ended(at=now, task=task.id, outcome=Outcome.SANDBOX_BROKEN, message=message)]
                if self._any_has_run
                else exclusion_events(task, now, Cause.SANDBOX_UNUSABLE, message, permanent=True)
            )
            for event in events:
                self._queue.report(event)
            return False
        return True

    async def start_solver(self, offer: Offer, index: int) -> Command:
        task, limit = offer.definition, self._rules.time_limit
        step, launch = task.steps[index], offer.launches[index]
        deadline = min(limit, self._queue.clock.now() + step.timeout) if step.timeout else limit
        self._steps[task.id] = index
        env = {"AOS_TASK_ID": task.id} | self._shell.expand(launch.env)
        return await self._start(task.id, launch, task.environment, step.user, deadline, env)

    async def start_manager(self, manager: Manager, mcp_url: str) -> Command:
        limit, env = self._rules.time_limit, {"AOS_MCP_URL": mcp_url}
        return await self._start(MANAGER, manager.launch, manager.environment, manager.user, limit, env)

    def put_away(self, task: str) -> None:
        command, resources = self.running.pop(task)
        resources.close()
        self._journal.keep_output(self._queue.clock.now(), task, self._source(task), command.output)

    def _source(self, task: str) -> str:
        return name_for_step("agent", self._steps.get(task, 0))

    async def _start(
        self,
        task: str,
        launch: Launch,
        environment: Environment,
        user: str | None,
        deadline: float,
        env: Mapping[str, str],
    ) -> Command:
        resources = ExitStack()
        command = resources.enter_context(self._shell.sandbox.command())
        self.running[task] = command, resources
        self._journal.show_output(task, self._source(task), command.output)
        self._any_has_run = True
        agent, unix_deadline = self._rules.agent, self._queue.clock.unix_origin + deadline
        instruction = None if task == MANAGER else self._queue.instruction(task)
        told = write_prompt(command.folder, agent.briefing, instruction, unix_deadline)
        told |= resources.enter_context(self._model(task))
        variables = {**self._shell.expand(environment.env), **agent.env, **env, **told}
        await command.start(
            run_script(
                launch.script,
                command.folder,
                environment.workdir,
                variables,
                user,
                last_in_path=BUNDLE_PROGRAMS,
                reaches_proctor=True,
            )
        )
        return command
