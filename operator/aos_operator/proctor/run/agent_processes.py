"""Starts agent processes in their workspaces, with their prompts and model access, and stores their output.

A solver is an agent that is started for one task. A manager is one agent for the whole stream.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import NamedTuple

from aos_operator.agents.launch import DEADLINE, Launch
from aos_operator.proctor.acp.session import Session
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.agent_work import Conversation, Work
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.run.machine import Machine
from aos_operator.proctor.run.workspace import Workspace
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.proctor.sandbox.steps import prepare_step
from aos_operator.protocol.messages import Begin, Manager, Offer
from aos_operator.stream.events import Ended, name_for_step
from aos_operator.stream.queue import exclusion_events
from aos_operator.stream.terms import MANAGER, Cause, Outcome
from aos_operator.stream.text import one_line
from aos_operator.suites.task import Environment, McpServer, McpTransport

# Takes a task's id. The context grants access to the model, and yields the agent's variables for it.
ModelAccess = Callable[[str], AbstractContextManager[dict[str, str]]]


def describe_deadline(unix_time: float) -> str:
    clock_time = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(unix_time))
    return f"at {clock_time}, {max(0, round(unix_time - time.time()))} seconds from now"


def prompt_files(briefing: str, instruction: str | None, deadline: float) -> dict[str, tuple[str, str]]:
    """Return each prompt file's name and text, by the variable that names it. `deadline` is a Unix time."""
    when = describe_deadline(deadline)
    files = {"AOS_PROMPT_FILE": ("prompt.md", briefing.replace(DEADLINE, when, 1) + (instruction or ""))}
    if instruction is not None:
        files["AOS_INSTRUCTION_FILE"] = ("instruction.md", instruction)
    return files


def no_model(_: str) -> AbstractContextManager[dict[str, str]]:
    return nullcontext({})


class RunningAgent(NamedTuple):
    command: Command
    workspace: Workspace
    resources: ExitStack  # closes the command, and revokes its access to the model


class AgentProcesses:
    def __init__(
        self, machine: Machine, journal: PodJournal, queue: LiveQueue, settings: Begin, model: ModelAccess
    ) -> None:
        self._machine = machine
        self._journal = journal
        self._queue = queue
        self._settings = settings
        self._model = model
        self._steps: dict[str, int] = {}
        self.commands: dict[str, Command] = {}  # each task's latest, even after it has ended
        self.running: dict[str, RunningAgent] = {}

    async def prepare(self, offer: Offer, step: int = 0) -> bool:
        """Prepare a step, unless that preceded the clock. If it fails, end the task and return False."""
        workspace = self._machine.workspace(offer.task)
        try:
            if reason := workspace.unusable_reason:
                raise SandboxCommandError(reason)
            instruction = workspace.instruction if step == 0 else None
            if instruction is None:
                instruction = await prepare_step(
                    workspace.shell, workspace.desktop, offer, step, workspace.hook_log.of(offer.task)
                )
            self._queue.prepared_instructions[offer.task] = instruction
        except SandboxCommandError as error:
            now, message, task = self._queue.clock.now(), one_line(str(error)), self._queue.tasks[offer.task]
            # If an agent has already run there, it may have broken the sandbox, and only the task's isolated
            # trial can tell. If none has, the task is excluded.
            events = (
                [Ended(at=now, task=task.id, outcome=Outcome.SANDBOX_BROKEN, message=message)]
                if workspace.has_run_agent
                else exclusion_events(task, now, Cause.SANDBOX_UNUSABLE, message, permanent=True)
            )
            for event in events:
                self._queue.report(event)
            return False
        return True

    async def start_solver(self, offer: Offer, index: int) -> Work:
        task, limit = offer.definition, self._settings.time_limit
        step, launch = task.steps[index], offer.launches[index]
        deadline = min(limit, self._queue.clock.now() + step.timeout) if step.timeout else limit
        self._steps[task.id] = index
        workspace = self._machine.workspace(task.id)
        env = {"AOS_TASK_ID": task.id} | workspace.shell.expand(launch.env)
        environment = workspace.desktop.with_display(task.environment)
        return await self._start(task.id, launch, environment, step.user, deadline, env)

    async def start_manager(self, manager: Manager, mcp_url: str) -> Work:
        limit, env = self._settings.time_limit, {"AOS_MCP_URL": mcp_url}
        servers = [McpServer("aos_pool", McpTransport.HTTP, mcp_url)]
        return await self._start(
            MANAGER, manager.launch, manager.environment, manager.user, limit, env, servers
        )

    async def start_assistant(self, manager: Manager) -> Conversation:
        """Start the agent that takes the stream as messages. It replaces any that was stopped."""
        limit = self._settings.time_limit
        work = await self._start(MANAGER, manager.launch, manager.environment, manager.user, limit, {})
        assert isinstance(work, Conversation)
        return work

    def release(self, task: str) -> None:
        """Revoke a stopped agent's model access, and journal its output."""
        command, _, resources = self.running.pop(task)
        resources.close()
        self._journal.store_output(self._queue.clock.now(), task, self._source(task), command.output)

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
        servers: Sequence[McpServer] = (),
    ) -> Work:
        resources, workspace = ExitStack(), self._machine.workspace(task)
        sandbox = workspace.sandbox
        workspace.wake()
        command = resources.enter_context(sandbox.command(is_piped=launch.acp is not None))
        if replaced := self.running.get(task):
            replaced.resources.close()
            command.output = replaced.command.output
        self.running[task], self.commands[task] = RunningAgent(command, workspace, resources), command
        self._journal.register_output(task, self._source(task), command.output)
        agent, unix_deadline = self._settings.agent, self._queue.clock.unix_origin + deadline
        manager = self._settings.manager if task == MANAGER else None
        briefing, instruction = (
            (manager.briefing, None) if manager else (agent.briefing, self._queue.instruction(task))
        )
        files = prompt_files(briefing, instruction, unix_deadline)
        files |= {variable: (variable.lower(), text) for variable, text in launch.files.items()}
        agent_env = {"AOS_DEADLINE": str(int(unix_deadline))} | {
            variable: sandbox.add_file(command, name, text.encode())
            for variable, (name, text) in files.items()
        }
        agent_env |= resources.enter_context(self._model(task))
        await sandbox.start(
            command,
            launch.script,
            environment.workdir,
            {**workspace.shell.expand(environment.env), **agent.env, **env, **agent_env},
            user or environment.default_user,
            is_agent=True,
            delay=launch.delay,
        )
        if launch.acp is None:
            return Work(command)
        session, folder = Session(command, launch.acp), sandbox.full_path(environment.workdir)
        prompt = None if self._settings.policy.delivers_messages else files["AOS_PROMPT_FILE"][1]
        work = Conversation(command, session, folder, [*launch.acp.servers, *servers], prompt)
        resources.callback(work.close)
        return work
