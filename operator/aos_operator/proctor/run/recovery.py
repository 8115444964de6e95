"""Saves the sandbox's files whenever a task of a stream ends, and grades from them if the sandbox is lost.

On cgroup v2 the kernel kills a whole container at its memory limit. One task would then cost the others,
which had finished, their grades.
"""

from collections.abc import Collection

from aos_operator.proctor.grading.task_grader import TaskGrader
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.pristine.container import PristineContainers
from aos_operator.proctor.pristine.snapshot import Snapshot
from aos_operator.proctor.run.agent_processes import AgentProcesses
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.stream.events import LeftOut, SandboxLost
from aos_operator.stream.terms import MANAGER
from aos_operator.suites.task import Task

_REASON = "SandboxLost"


class Recovery:
    def __init__(
        self, shell: TaskShell, containers: PristineContainers, task_grader: TaskGrader, journal: PodJournal
    ) -> None:
        self._shell = shell
        self._containers = containers
        self._task_grader = task_grader
        self._journal = journal
        self._snapshot: Snapshot | None = None
        self._saved: dict[str, Task] = {}
        self._being_saved: Collection[Task] = ()
        self._with_servers: set[str] = set()

    async def save_as_tasks_end(self, queue: LiveQueue, agents: AgentProcesses) -> None:
        """Runs until it is cancelled."""
        while True:
            ended = [
                queue.offers[it.id].definition
                for it in queue.tasks.values()
                if it.ended is not None and it.grade is None and it.id not in self._saved
            ]
            if not ended or queue.is_closed or queue.has_one_task:
                await queue.changed.wait()
                continue
            working = (task for task in agents.running if task != MANAGER and queue.tasks[task].ended is None)
            await self.save(ended, {agents.running[task][0].number for task in working})

    async def save(self, tasks: Collection[Task], working_commands: Collection[int] = ()) -> None:
        sandbox, self._being_saved = self._shell.sandbox, tasks
        self._snapshot = self._snapshot or Snapshot(self._shell.stager.blobs)
        await self._snapshot.update(sandbox.files, self._containers.baseline)
        may_serve = {it.id for it in tasks if it.keeps_processes and it.id not in self._saved}
        if may_serve and any(it.command not in working_commands for it in await sandbox.processes()):
            self._with_servers |= may_serve
        self._saved |= {it.id: it for it in tasks}
        self._being_saved = ()

    async def grade_after(self, loss: SandboxLost) -> None:
        """Give a result to each task that had ended, except one whose own grader was running."""
        for task in self._being_saved:
            if task.id not in self._saved:
                self._leave_out(task.id, loss, "before its files were saved")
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
            if graded.reward != 1 and graded.task in self._with_servers:
                self._leave_out(graded.task, loss, "with a process that its grader may need")
            elif graded.reward != 1 and not self._snapshot.is_complete:
                self._leave_out(graded.task, loss, "with files that were too large or too many to save")

    def _leave_out(self, task: str, loss: SandboxLost, when: str) -> None:
        # It is permanent, or destroying the sandbox would earn the whole stream another try.
        message = f"the task had ended, but its sandbox was lost {when}"
        self._journal.add(LeftOut(at=loss.at, task=task, reason=_REASON, message=message, permanent=True))
