"""A workspace: the container in which agents work on a task, with the task's services and its grader.

The kinds of machine differ only in their workspaces. Container has one for all tasks, Quota one in each
task's pod, and Pod one for each task in the same pod.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.grading.artifacts import ArtifactStore
from aos_operator.proctor.grading.task_grader import TaskGrader
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.pristine.container import PristineContainers
from aos_operator.proctor.run import set_up
from aos_operator.proctor.run.readings import Gauge
from aos_operator.proctor.run.recovery import Recovery
from aos_operator.proctor.sandbox.connection import Listener
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.desktop import DesktopSession
from aos_operator.proctor.sandbox.entrypoint import is_keep_alive, start_entrypoint
from aos_operator.proctor.sandbox.hook_log import HookLog, KeepOutput
from aos_operator.proctor.sandbox.services import Services
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.proctor.sandbox.steps import prepare_step
from aos_operator.proctor.sandbox.task_shell import TaskShell, file_errors
from aos_operator.proctor.sandbox.volumes import fill_volumes
from aos_operator.protocol.messages import AgentSetup, Begin, BeginGrading, Offer, WorkspaceLayout
from aos_operator.stream.events import SandboxLost
from aos_operator.suites.task import LOG_FOLDERS
from aos_operator.timing import Clock


class Workspace:
    def __init__(
        self,
        layout: WorkspaceLayout,
        sandboxes: Mapping[str, Sandbox],
        stager: FileStager,
        artifacts: ArtifactStore,
        listener: Listener,
        journal: PodJournal,
        clock: Clock,
        settings: Begin | BeginGrading,
        report_loss: Callable[[SandboxLostError], SandboxLost],
    ) -> None:
        """`report_loss` journals the loss of a container that the trial can do without."""
        self._layout = layout
        self._settings = settings
        self._report_loss = report_loss
        self._fillers = {name: sandboxes[it] for name, it in layout.fillers.items()}
        self.task = layout.task
        # On a Pod machine, the other workspaces go on if this one fails or is lost.
        self.is_independent = settings.pod_limits is not None
        self.sandbox = sandboxes[layout.container]
        self.shell = TaskShell(self.sandbox, stager, settings.grading)
        self.desktop = DesktopSession(self.shell)
        self.services = Services(
            {name: TaskShell(sandboxes[it], stager, settings.grading) for name, it in layout.services.items()}
        )
        # Set-up may precede the trial's clock, whose reading until then must not enter the journal.
        self.hook_log = HookLog(
            journal, lambda: clock.now() if self.has_run_agent else 0, isinstance(settings, BeginGrading)
        )
        self._sandboxes = [self.sandbox, *(it.sandbox for it in self.services.shells.values())]
        self.gauges = [Gauge(it) for it in self._sandboxes]
        self._pristine = PristineContainers(self.shell, layout, listener, journal, clock, settings)
        self.grader = TaskGrader(
            self.shell, self.services.shells, artifacts, self._pristine, journal, clock, settings
        )
        self.recovery = Recovery(self.shell, self._pristine, self.grader, journal, len(settings.workspaces))
        self.instruction: str | None = None  # of its own task, once that is set up
        self._failure = ""  # why it could not be set up
        self.loss: SandboxLost | None = None
        self.is_idle = False  # it has no process, so it needs neither samples nor a watch for fork bombs
        self.has_run_agent = False
        self.has_ended = False  # its own task's last agent has been stopped

    @property
    def oom_kills(self) -> int:
        return sum(it.latest.oom_kills for it in self.gauges)

    @property
    def memory_bytes(self) -> int:
        return sum(it.memory_bytes for it in self.gauges)

    @property
    def has_unread_container(self) -> bool:
        """Whether it has had a container whose peak memory is not known."""
        return bool(self._pristine.opened) or any(it.is_lost for it in self.gauges)

    @property
    def has_pristine_container(self) -> bool:
        return any(not it.lost.done() for it in self._pristine.opened)

    def has_container(self, name: str) -> bool:
        """Whether the name is that of the agent's container or a service's, and not a pristine one's."""
        return any(it.container == name for it in self._sandboxes)

    @property
    def unusable_reason(self) -> str:
        """Why its task cannot start here as it would alone. It is empty if the task can."""
        if self.has_run_agent:
            return ""
        if self.loss or (self.is_independent and self.oom_kills):
            return "its container, or a process in it, was killed before the task had started"
        return self._failure or self.services.failure or self.desktop.failure

    async def start(self, offers: Sequence[Offer]) -> None:
        """Start the image's entrypoint and the task's services. Raises SandboxCommandError."""
        layout, settings = self._layout, self._settings
        task = offers[0].definition if layout.services else None
        await self.sandbox.prepare(layout.image, settings.size.memory_bytes, settings.hostnames)
        with file_errors("the folders under /logs could not be made"):
            for folder in LOG_FOLDERS:
                await self.sandbox.files.make_log_folder(folder)
        if task:
            for service in task.services:
                sandbox = self.services.shells[service.name].sandbox
                await sandbox.prepare(service.environment.image_config, settings.size.memory_bytes)
            await fill_volumes(task, self._fillers)
            await self.services.start(task, self.shell, self._keeper(offers))
        else:
            await start_entrypoint(self.sandbox, layout.image, self._keeper(offers))
        await set_up.check_users(self.sandbox, offers)

    async def set_up(self, offers: Sequence[Offer], agent: AgentSetup) -> str:
        """Do all that precedes the clock, and return the agent's version."""
        await self.start(offers)
        version = await set_up.set_up_agent(self.shell, agent, offers, self._keeper(offers))
        if self.task:
            self.instruction = await prepare_step(
                self.shell, self.desktop, offers[0], 0, self._keeper(offers)
            )
        await self._pristine.take_baseline(self.desktop.first_command)
        for sandbox in self._sandboxes if self.is_independent else self._sandboxes[1:]:
            sandbox.lost.add_done_callback(lambda it: self._note_loss(it.result()))
        await self._rest_if_idle()
        return version

    def _keeper(self, offers: Sequence[Offer]) -> KeepOutput:
        return self.hook_log.of(offers[0].task if len(offers) == 1 else "")

    async def abandon(self, failure: str) -> None:
        """Call it if the set-up has failed. No agent will start here."""
        self._failure, self.is_idle = failure, True
        await self.stop_everything()
        for sandbox in self._sandboxes:
            sandbox.watch_for_fork_bombs(False)

    def wake(self) -> None:
        """Call it before an agent starts."""
        self.has_run_agent = True
        if self.is_idle:
            self.is_idle = False
            self.sandbox.watch_for_fork_bombs(True)

    async def end_work(self) -> None:
        """Call it once a task's last agent has been stopped."""
        with self.tolerating_loss():
            await self.desktop.close()
            await self._rest_if_idle()
        self.has_ended = True

    async def _rest_if_idle(self) -> None:
        """Stop watching a task's container that has no process, since that costs the other tasks CPU."""
        if not (self.is_independent and self.task) or self.services.shells or self.is_idle:
            return
        processes = await self.sandbox.processes()
        if all(map(is_keep_alive, processes)) and not self._pristine.baseline.new_processes(processes):
            await self.read()
            self.is_idle = True
            self.sandbox.watch_for_fork_bombs(False)

    async def read(self) -> None:
        """Take a reading of each container that is not lost."""

        async def read_service(gauge: Gauge) -> None:
            with suppress(SandboxLostError):
                await gauge.read()

        with self.tolerating_loss():
            await self.gauges[0].read()
        if len(self.gauges) > 1:
            await asyncio.gather(*map(read_service, self.gauges[1:]))

    async def stop_everything(self) -> None:
        self.services.stop_restarting()
        for sandbox in self._sandboxes:
            with suppress(SandboxLostError):
                await sandbox.stop_all()

    @asynccontextmanager
    async def frozen(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for sandbox in () if self.is_idle else self._sandboxes:
                with suppress(SandboxLostError):
                    await stack.enter_async_context(sandbox.frozen())
            yield

    @contextmanager
    def tolerating_loss(self) -> Iterator[None]:
        """On a Pod machine, end the block and set `loss` if a container is lost. Elsewhere, raise."""
        try:
            yield
        except SandboxLostError as error:
            if not self.is_independent:
                raise
            self.loss = self.loss or self._report_loss(error)

    def _note_loss(self, error: SandboxLostError) -> None:
        if error.container != self.sandbox.container:
            self._report_loss(error)
        else:
            self.loss = self.loss or self._report_loss(error)
