"""A pod's workspaces together: sets them up, reads their usage, and grades their tasks."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack

from msgspec.structs import replace

from aos_operator.proctor.errors import InterruptedTrialError, SandboxLostError
from aos_operator.proctor.grading.artifacts import ArtifactStore
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run import set_up
from aos_operator.proctor.run.readings import is_node_short_of_memory, total_reading
from aos_operator.proctor.run.workspace import Workspace
from aos_operator.proctor.sandbox.connection import Listener
from aos_operator.proctor.sandbox.control import Sandbox, SandboxCommandError
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.proctor.sandbox.starvation import StarvationMeter
from aos_operator.proctor.sandbox.task_shell import file_errors
from aos_operator.proctor.sandbox.wire import ResourceSample
from aos_operator.protocol.messages import AgentSetup, Begin, BeginGrading, Offer
from aos_operator.stream.events import LeftOut, SandboxLost, UsageMeasured
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.task_use import Reading
from aos_operator.stream.terms import MANAGER, SAMPLE_PERIOD, Cause
from aos_operator.stream.text import one_line
from aos_operator.timing import Clock, map_concurrently

# Set-ups share the machine, and their timeouts were written for one that a task has to itself.
_SET_UPS_PER_CORE = 2
# containerd 1.6 hangs for minutes, and misses the node's other events, if dozens of a pod's containers end
# at once. They do when the pod is deleted, so all but a few are ended beforehand, one by one.
_MAX_ENDING_TOGETHER, _SECONDS_BETWEEN_ENDINGS = 8, 0.1


class Machine:
    def __init__(
        self,
        sandboxes: Mapping[str, Sandbox],
        stager: FileStager,
        listener: Listener,
        journal: PodJournal,
        clock: Clock,
        settings: Begin | BeginGrading,
    ) -> None:
        self._journal = journal
        self._clock = clock
        self._settings = settings
        self._is_grading = isinstance(settings, BeginGrading)
        self._is_ending = False
        self._sandboxes = sandboxes.values()
        artifacts = ArtifactStore(stager.blobs)
        self.workspaces = [
            Workspace(
                it,
                sandboxes,
                stager,
                artifacts,
                listener,
                journal,
                clock,
                settings,
                self._report_partial_loss,
            )
            for it in settings.workspaces
        ]
        self._by_task = {it.task: it for it in self.workspaces}
        self._gauges = [gauge for it in self.workspaces for gauge in it.gauges]
        self._latest = ResourceSample(0, 0, 0)
        sharing_a_limit = [self._gauges] if settings.pod_limits else [[it] for it in self._gauges]
        self._starvation = {StarvationMeter(): gauges for gauges in sharing_a_limit}
        self._late_reads: dict[Workspace, asyncio.Task[None]] = {}
        self._cpu_at_start: dict[Workspace, float] = {}
        self._peak_memory: dict[Workspace, int] = {}

    def workspace(self, task: str) -> Workspace:
        """`task` may be MANAGER."""
        return self._by_task.get(task) or self.workspaces[0]

    async def set_up(self, offers: Mapping[str, Offer], agent: AgentSetup) -> str:
        """Set every workspace up, and return the agent's version.

        A task whose own workspace fails is excluded when its turn comes, unless all of them fail.
        """
        first, errors = self.workspaces[0], list[Exception]()
        set_up.check_inputs(first.shell, list(offers.values()))
        if limits := self._settings.pod_limits:
            set_up.check_pod_limits(await first.sandbox.sample(), limits)

        with file_errors("the services' names could not be added"):
            await first.sandbox.add_hostnames(self._settings.hostnames)

        async def set_up_one(workspace: Workspace) -> str:
            own = [it for it in offers.values() if workspace.task in (None, it.task)]
            try:
                return await workspace.set_up(own, agent)
            except (SandboxCommandError, InterruptedTrialError) as error:
                errors.append(error)
                if workspace.task == MANAGER or len(errors) == sum(
                    it.task != MANAGER for it in self.workspaces
                ):
                    raise
                await workspace.abandon(one_line(str(error)))
                return ""

        at_once = _SET_UPS_PER_CORE * math.ceil(self._settings.size.cores)
        versions = await map_concurrently(self.workspaces, set_up_one, at_once)
        if limits:
            await self._check_room_for_agents()
        return next(filter(None, versions), "")

    @property
    def _headroom(self) -> int:
        """The memory that a Pod machine's real limit has beyond the machine's size."""
        limits = self._settings.pod_limits
        return limits.memory_bytes - self._settings.size.memory_bytes if limits else 0

    @property
    def _waiting_bytes(self) -> int:
        """What tasks hold only because they were set up early. It is no part of the machine's use."""
        waiting = (it for it in self.workspaces if it.task and not it.has_run_agent)
        return min(self._headroom, sum(it.memory_bytes for it in waiting))

    async def _check_room_for_agents(self) -> None:
        await asyncio.gather(*(it.read() for it in self.workspaces if not it.is_idle))
        reading = total_reading(self._gauges, math.inf, self._settings.pod_limits)
        # Several tasks must fit in the headroom, if there is any, since they wait there.
        room = (len(self.workspaces) > 1 and self._headroom) or self._settings.size.memory_bytes
        if reading.oom_kills or reading.memory_bytes > room:
            message = (
                f"the tasks' services, desktops and set-up take {reading.memory_bytes >> 20} MiB before any"
                f" agent runs, and this machine leaves them {room >> 20} MiB;"
                " raise machine.memory, put fewer tasks in the workload, or use sharing: Quota"
            )
            raise InterruptedTrialError(Cause.SANDBOX_UNUSABLE, message)

    async def read(self) -> tuple[ResourceSample, bool]:
        """Return the whole machine's reading, and whether every container has a current one in it."""
        asked_at = time.monotonic()
        if self._settings.pod_limits is None:
            await self.workspaces[0].read()
        else:
            # One starved supervisor must not hold up the samples of the others.
            reads = self._late_reads = {
                it: late
                if (late := self._late_reads.get(it)) and not late.done()
                else asyncio.create_task(it.read())
                for it in self.workspaces
                if not (it.is_idle or it.loss)
            }
            if reads:
                await asyncio.wait(reads.values(), timeout=SAMPLE_PERIOD)
        times = [it.latest.taken_at for it in self._gauges if it.latest.taken_at >= asked_at]
        self._latest = total_reading(self._gauges, min(times, default=asked_at), self._settings.pod_limits)
        for it in self.workspaces:
            self._cpu_at_start.setdefault(it, _cpu_seconds(it))
            self._peak_memory[it] = max(self._peak_memory.get(it, 0), it.memory_bytes)
        is_late = not all(it.done() for it in self._late_reads.values())
        # A container that is late may be the one that took the CPU from the others.
        if not is_late:
            self._measure_starvation()
        in_use = self._latest._replace(memory_bytes=self._latest.memory_bytes - self._waiting_bytes)
        return in_use, not is_late and not any(it.has_unread_container for it in self.workspaces)

    def readings_by_task(self) -> dict[str, Reading]:
        """Return each task's part of the latest reading, on a Pod machine."""
        moment = self._latest.taken_at
        return {
            it.task: Reading(sum(gauge.cpu_seconds_at(moment) for gauge in it.gauges), it.memory_bytes)
            for it in self.workspaces
            if it.task and it.is_independent
        }

    def _measure_starvation(self) -> None:
        # A pristine container is not sampled, and on a Pod machine it may take the tasks' CPU.
        is_whole = not any(it.is_independent and it.has_pristine_container for it in self.workspaces)
        for meter, gauges in self._starvation.items():
            if is_whole:
                meter.add([it.latest for it in gauges])
            else:
                meter.skip()

    @property
    def starved_seconds(self) -> float:
        """The time lost so far because the node withheld CPU."""
        return max(it.seconds for it in self._starvation)

    def journal_usage(self, tasks: Mapping[str, TaskRecord]) -> None:
        """Journal what each task that started has used, if it has a workspace of its own."""
        for it in self.workspaces:
            if it.task and it.task in tasks and tasks[it.task].started is not None:
                cpu, peak = round(_cpu_seconds(it) - self._cpu_at_start[it], 4), self._peak_memory[it]
                self._journal.add(
                    UsageMeasured(at=self._clock.now(), task=it.task, cpu_seconds=cpu, peak_memory_bytes=peak)
                )

    async def grade(self, offers: Sequence[Offer]) -> None:
        self._is_grading = True
        if self._settings.pod_limits is None:
            await self.workspaces[0].grader.grade_all(offers)
        else:
            await self._grade_in_turn({self.workspace(it.task): it for it in offers})

    async def _grade_in_turn(self, offers: Mapping[Workspace, Offer]) -> None:
        """Grade a Pod machine's tasks, each while the others' processes are stopped and take no CPU.

        Stopped processes still hold memory and ports, so the tasks that have any go first.
        """
        for workspace, offer in offers.items():
            with workspace.tolerating_loss():
                await workspace.grader.await_step(offer.task)
        thaws = {it: AsyncExitStack() for it in offers}
        for workspace in self.workspaces:
            if workspace not in offers and not workspace.is_idle:
                await workspace.stop_everything()
            elif workspace in offers and len(offers) > 1:
                await thaws[workspace].enter_async_context(workspace.frozen())
        in_order = sorted(offers, key=lambda it: (it.is_idle, -it.memory_bytes))
        for workspace in in_order:
            kills = workspace.oom_kills
            await workspace.read()
            await thaws[workspace].aclose()
            if workspace is not in_order[0] and workspace.oom_kills > kills and not workspace.loss:
                message = "the kernel killed one of its processes for memory while another task was graded"
                task, reason = offers[workspace].task, Cause.SANDBOX_LOST.value
                self._journal.add(LeftOut(at=self._clock.now(), task=task, reason=reason, message=message))
            else:
                await self._grade_alone(workspace, offers[workspace])
            if workspace is not in_order[-1]:
                await workspace.stop_everything()

    async def _grade_alone(self, workspace: Workspace, offer: Offer) -> None:
        was_lost_before = workspace.loss is not None
        if not was_lost_before:
            workspace.wake()
            with workspace.tolerating_loss():
                await workspace.grader.grade_all([offer])
                return
        loss = workspace.loss
        assert loss is not None
        with workspace.tolerating_loss():
            await workspace.recovery.grade_after(loss)
        # The kernel kills a container that has no process, or none that runs, only for another's memory.
        is_victim = loss.exited and (loss.grading or workspace.is_idle) and len(self.workspaces) > 1
        workspace.recovery.give_up(offer.task, loss, in_grading=not was_lost_before, is_victim=is_victim)

    async def grade_stored(self, offers: Mapping[str, Offer]) -> None:
        """Grade stored artifacts, in a pod that has no agent."""
        (workspace,) = self.workspaces
        set_up.check_inputs(workspace.shell, list(offers.values()))
        await workspace.start(list(offers.values()))
        await self.read()
        for offer in offers.values():
            await workspace.grader.grade_stored(offer)

    async def grade_after_loss(self, error: SandboxLostError) -> SandboxLost:
        """Grade what was saved of a sandbox whose loss ends the trial. Return the event that says so."""
        loss = self._describe_loss(error)
        try:
            await self.workspaces[0].recovery.grade_after(loss)
        except SandboxLostError as second:
            return replace(loss, exited=second.exited, container=second.container)
        return loss

    async def end_surplus_containers(self) -> None:
        self._is_ending = True
        for workspace in self.workspaces:
            workspace.services.stop_restarting()  # or it would report their end as a failure
        for sandbox in [it for it in self._sandboxes if not it.lost.done()][_MAX_ENDING_TOGETHER:]:
            sandbox.close()
            await asyncio.sleep(_SECONDS_BETWEEN_ENDINGS)

    def _report_partial_loss(self, error: SandboxLostError) -> SandboxLost:
        loss = replace(self._describe_loss(error), is_partial=True)
        if not self._is_ending:
            self._journal.add(loss)
        return loss

    def _describe_loss(self, error: SandboxLostError) -> SandboxLost:
        is_sampled = any(it.has_container(error.container) for it in self.workspaces)
        return SandboxLost(
            at=self._clock.now(),
            message=str(error),
            exited=error.exited,
            grading=self._is_grading,
            container=error.container,
            node_short_of_memory=is_sampled and is_node_short_of_memory(self._latest),
        )


def _cpu_seconds(workspace: Workspace) -> float:
    return sum(it.latest.cpu_seconds for it in workspace.gauges)
