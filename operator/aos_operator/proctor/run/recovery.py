"""Saves the sandbox's files whenever a task of a stream ends, and grades from them if the sandbox is lost.

A kill for memory ends a whole container. One task would then cost the others,
which had finished, their grades.
"""

from collections.abc import Collection, Iterable, Mapping

from aos_operator.proctor.grading.task_grader import TaskGrader
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.pristine.container import PristineContainers
from aos_operator.proctor.pristine.snapshot import MAX_BYTES, Snapshot
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import TICK_SECONDS
from aos_operator.proctor.sandbox.entrypoint import is_keep_alive
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.proctor.sandbox.wire import Process
from aos_operator.stream.events import LeftOut, SandboxLost
from aos_operator.stream.queue import destroyed_result, loss_outcome
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import MANAGER, Cause
from aos_operator.suites.task import Task

_PROCESS = "a process that its grader may need"


class Recovery:
    def __init__(
        self,
        shell: TaskShell,
        containers: PristineContainers,
        task_grader: TaskGrader,
        journal: PodJournal,
        sharers: int,
    ) -> None:
        """`sharers` is the number of sandboxes whose files the proctor may have to save."""
        self._max_bytes = MAX_BYTES // sharers
        self._shell = shell
        self._containers = containers
        self._task_grader = task_grader
        self._journal = journal
        self._snapshot: Snapshot | None = None
        self._saved: dict[str, Task] = {}
        self._left_out: set[str] = set()
        self._being_saved: Collection[TaskRecord] = ()
        self._unsaved_needs: dict[str, str] = {}  # by task: what its grader may need that was not saved

    @property
    def is_saving(self) -> bool:
        """Whether a save has begun and not ended. It stays true if the save was cancelled."""
        return bool(self._being_saved)

    async def save(
        self, own: Iterable[TaskRecord], queue: LiveQueue, commands: Mapping[str, Command]
    ) -> bool:
        """Save the files if another of the sandbox's tasks has ended, and return whether one has."""
        ended = [it for it in own if it.ended is not None and it.grade is None and it.id not in self._saved]
        if not ended or queue.has_one_task or not self._containers.are_allowed:
            return False
        sandbox, self._being_saved = self._shell.sandbox, ended
        self._snapshot = self._snapshot or Snapshot(self._shell.stager.blobs, self._max_bytes)
        await self._snapshot.update(sandbox.files, self._containers.baseline)
        tasks = {it.id: queue.offers[it.id].definition for it in ended}
        processes = await sandbox.processes() if any(it.keeps_processes for it in tasks.values()) else []
        for task in ended:
            command = commands.get(task.id) or commands.get(MANAGER)
            began = queue.clock.unix_origin + (task.started or 0.0) - TICK_SECONDS
            if tasks[task.id].keeps_processes and any(self._may_serve(it, command) for it in processes):
                self._unsaved_needs[task.id] = _PROCESS
            elif self._snapshot.may_lack_changes_since(began):
                self._unsaved_needs[task.id] = "files that were too large or too many to save"
        self._saved |= tasks
        self._being_saved = ()
        return True

    def _may_serve(self, process: Process, agent: Command | None) -> bool:
        """Whether the process is a service of the image's, or one that this agent started."""
        if (process.pid, process.started) in self._containers.baseline.processes:
            return not is_keep_alive(process)
        return agent is not None and process.command == agent.number and process.pid != agent.pid

    async def grade_after(self, loss: SandboxLost) -> None:
        """Give a result to each task that had ended, except one whose own grader was running."""
        # A container that is one task's own, and is killed while the clock runs, had the largest process.
        is_own_doing = loss.is_partial and not loss.grading
        for task in () if is_own_doing else self._being_saved:
            self._leave_out(task.id, loss, "files that were not yet saved")
        grader = self._task_grader
        tasks = [
            it
            for it in self._saved.values()
            if not grader.has_result(it.id) and it.id != grader.running_grader
        ]
        if not tasks or self._snapshot is None:
            return
        pristine = await self._containers.open_after_loss(self._snapshot, tasks, loss)
        async for graded in grader.grade_recovered(pristine, tasks):
            self._journal.add(graded)
            need = self._unsaved_needs.get(graded.task)
            if graded.reward != 1 and need and not (is_own_doing and need == _PROCESS):
                self._leave_out(graded.task, loss, need)

    def give_up(self, task: str, loss: SandboxLost, *, in_grading: bool, is_victim: bool) -> None:
        """Give a result to an ended task with a container of its own, unless `grade_after` has."""
        if task in self._left_out or self._task_grader.has_result(task):
            return
        if is_victim and not in_grading:
            self._leave_out(task, loss, "files that were not saved")
        else:
            self._journal.add(destroyed_result(task, loss.at, *loss_outcome(loss), in_grading=in_grading))

    def _leave_out(self, task: str, loss: SandboxLost, need: str) -> None:
        self._left_out.add(task)
        message = f"the task had ended, but its sandbox was lost with {need}"
        self._journal.add(LeftOut(at=loss.at, task=task, reason=Cause.SANDBOX_LOST.value, message=message))
