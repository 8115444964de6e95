"""Decides whether graders need a pristine container, gets one from the operator, and fills it."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.pristine.baseline import Baseline, Tree
from aos_operator.proctor.pristine.image_facts import read_image_facts
from aos_operator.proctor.pristine.mirror import Mirror
from aos_operator.proctor.pristine.scan import find_changed_tool
from aos_operator.proctor.pristine.tools import GraderTools
from aos_operator.proctor.sandbox.connection import Listener
from aos_operator.proctor.sandbox.control import HOSTS_FILE, Sandbox, SandboxCommandError
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.proctor.sandbox.wire import CHUNK_BYTES, Process
from aos_operator.protocol.messages import Begin, BeginGrading, WorkspaceLayout
from aos_operator.stream.events import PristineRequested, SandboxLost
from aos_operator.stream.terms import SANDBOX, PristineGrading
from aos_operator.stream.text import one_line
from aos_operator.suites.task import Task
from aos_operator.timing import Clock

MAX_PLACEHOLDERS = 256
# A process that the agent started last gets about as long to come up, or to end, as it does in Harbor.
SETTLE_SECONDS = 1.0


class Pristine(NamedTuple):
    shell: TaskShell
    note: str  # for the task's message: why it was needed, and what it lacks


class PristineContainers:
    baseline: Baseline

    def __init__(
        self,
        shell: TaskShell,
        layout: WorkspaceLayout,
        listener: Listener,
        journal: PodJournal,
        clock: Clock,
        settings: Begin | BeginGrading,
    ) -> None:
        self._shell = shell
        self._sandbox = shell.sandbox
        self._layout = layout
        self._listener = listener
        self._journal = journal
        self._clock = clock
        self._settings = settings
        self._requested = 0
        self.opened: list[Sandbox] = []

    @property
    def are_allowed(self) -> bool:
        return self._settings.grading.pristine is not PristineGrading.NEVER

    async def take_baseline(self, desktop_command: int | None = None) -> None:
        """Call it after set-up, before any agent runs."""
        self.baseline = await Baseline.take(self._sandbox, desktop_command)

    async def open_if_needed(self, tasks: Sequence[Task]) -> Pristine | str:
        """Return a container with the agent's work in it, unless the tasks are to be graded in place.

        In that case, return what would have called for one, which is empty if the sandbox can be trusted.
        Each task must have only the steps that have begun.
        """
        mode, tools = self._settings.grading.pristine, self._tools(tasks)
        if self.baseline.new_processes(await self._sandbox.processes()):
            await asyncio.sleep(SETTLE_SECONDS)
        # While frozen, the agent's processes cannot change a file after its check, or crowd the listener.
        async with self._sandbox.frozen() as processes:
            reason = await self._find_reason(processes, tools)
            if not self.are_allowed or not (reason or mode is PristineGrading.ALWAYS):
                return reason
            hosts, content = await self._sandbox.files.stat(HOSTS_FILE), await self._read_hosts()
            pristine = await self._open(reason or "the run asks for it", self._sandbox.files, tasks, None)
            if hosts and content is not None:
                for sandbox in (self._sandbox, pristine.shell.sandbox):
                    with suppress(OSError):
                        await sandbox.files.put(HOSTS_FILE, hosts, content)
        # A test may look for a server with pgrep, or by the pid in a file.
        await pristine.shell.sandbox.start_placeholders(
            [it for it in processes if it.arguments][:MAX_PLACEHOLDERS]
        )
        return pristine

    async def open_after_loss(self, snapshot: Tree, tasks: Sequence[Task], loss: SandboxLost) -> Pristine:
        return await self._open("its sandbox was lost after it had ended", snapshot, tasks, loss)

    async def _read_hosts(self) -> bytes | None:
        return await self._sandbox.files.read(HOSTS_FILE, CHUNK_BYTES)

    async def _find_reason(self, processes: Sequence[Process], tools: GraderTools) -> str:
        if left := self.baseline.new_processes(processes):
            return f"the process {one_line(left[0].name, 40)} was still running"
        try:
            path = await find_changed_tool(self._sandbox.files, self.baseline, tools)
        except OSError as error:
            path = error.filename or "/"
        return f"{one_line(path, 100)} was changed" if path else ""

    async def _open(
        self, reason: str, source: Tree, tasks: Sequence[Task], loss: SandboxLost | None
    ) -> Pristine:
        self._requested += 1
        original, token = self._layout.container, secrets.token_hex(16)
        name = f"pristine-{self._requested}" + ("" if original == SANDBOX else f"-{original}")
        self._journal.add(
            PristineRequested(at=self._clock.now(), container=name, token=token, original=original, loss=loss)
        )
        sandbox = Sandbox(await self._listener.accept(token, name))
        self.opened.append(sandbox)
        await sandbox.prepare(self._layout.image, self._settings.size.memory_bytes)
        with suppress(OSError):
            await sandbox.add_hostnames(self._settings.hostnames)
        shell, tools = TaskShell(sandbox, self._shell.stager, self._settings.grading), self._tools(tasks)
        image = await read_image_facts(sandbox.files, tools)
        # Where the agent's version of an input is withheld, the task's own takes its place.
        for task in tasks:
            uploads = task.environment.inputs + tuple(it for step in task.steps for it in step.inputs)
            inputs = [replace(it, data="") for it in uploads if it.files]
            with suppress(SandboxCommandError):
                await shell.upload(inputs, task.environment)
        mirror = Mirror(source, sandbox.files, self.baseline, tools, image)
        await mirror.run()
        await sandbox.end_set_up()
        omitted = ", ".join(one_line(it, 80) for it in mirror.omitted)
        lacks = f", without the changes to {omitted}" if omitted else ""
        return Pristine(shell, f"graded in a pristine container{lacks}, since {reason}")

    def _tools(self, tasks: Sequence[Task]) -> GraderTools:
        envs = [
            self._sandbox.env
            | self._shell.grading_env
            | self._shell.expand(task.environment.env, step.grader.env)
            for task in tasks
            for step in task.steps
        ]
        # With a solution, a control tells exactly whether the task needs a file that was withheld. Without
        # one, the instruction is the only evidence.
        instructions = (step.instruction for task in tasks for step in task.steps if not step.solution)
        workdirs = (self._sandbox.full_path(task.environment.workdir) for task in tasks)
        return GraderTools.of(envs, workdirs, "\n".join(instructions))
