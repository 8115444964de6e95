"""Runs a solver on each task that it is given: a fresh agent for each step, stopped at the step's timeout."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from aos_operator.proctor.run.agent_processes import AgentProcesses
from aos_operator.proctor.run.agent_work import Work
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.run.machine import Machine
from aos_operator.proctor.run.pauser import Pauser
from aos_operator.proctor.sandbox.command import Command
from aos_operator.protocol.messages import Offer
from aos_operator.stream.events import Ended, Graded, SandboxLost, Started
from aos_operator.stream.queue import loss_outcome
from aos_operator.stream.terms import CloseReason, Grade, Outcome
from aos_operator.suites.task import Task
from aos_operator.timing import first_of

# The minimum wait, so that a paused task with almost no time left is not polled in a busy loop.
_MIN_WAIT_SECONDS = 0.1


class Solvers:
    _group: asyncio.TaskGroup

    def __init__(
        self,
        machine: Machine,
        queue: LiveQueue,
        agents: AgentProcesses,
        pauser: Pauser,
        *,
        forfeits: bool,
    ) -> None:
        """`forfeits` is true under the memory rule Forfeit."""
        self._machine = machine
        self._queue = queue
        self._agents = agents
        self._pauser = pauser
        self._forfeits = forfeits
        self._workers: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Solvers can be started until the block ends. The caller then stops their processes."""
        async with asyncio.TaskGroup() as self._group:
            self._workers.add(self._group.create_task(self._pauser.run()))
            yield
            for worker in self._workers:
                worker.cancel()

    def start(self, offer: Offer) -> None:
        self._workers.add(worker := self._group.create_task(self._run(offer)))
        worker.add_done_callback(self._workers.discard)

    async def _run(self, offer: Offer) -> None:
        workspace = self._machine.workspace(offer.task)
        with workspace.tolerating_loss():
            await self._run_steps(offer)
            await workspace.end_work()
            self._queue.changed.notify()
            return
        assert workspace.loss is not None
        self._end_after_loss(offer.task, workspace.loss)

    def _end_after_loss(self, task: str, loss: SandboxLost) -> None:
        """End a task whose own container is lost. The operator aborts the try if no agent caused that."""
        now, (outcome, message) = self._queue.clock.now(), loss_outcome(loss)
        if task in self._agents.running:
            self._agents.release(task)
        if outcome is Outcome.OUT_OF_MEMORY and self._forfeits:
            self._queue.close(CloseReason.MEMORY_OVERRUN, message)
        elif self._queue.report(Ended(at=now, task=task, outcome=outcome, message=message)):
            self._queue.report(Graded(at=now, task=task, grade=Grade.NOT_GRADED, reward=0.0))

    async def _run_steps(self, offer: Offer) -> None:
        task, clock, workspace = offer.definition, self._queue.clock, self._machine.workspace(offer.task)
        record = self._queue.tasks[task.id]
        first_failure: Ended | None = None
        for index, step in enumerate(task.steps):
            if not await self._agents.prepare(offer, index):
                return
            # A task that a manager has claimed has started already.
            if record.started is None and not self._queue.report(Started(at=clock.now(), task=task.id)):
                return
            workspace.grader.begin_step(task.id, index)
            work = await self._agents.start_solver(offer, index)
            ending = await self._wait_for_agent(task, work, step.timeout)
            if ending.outcome is not Outcome.TIMED_OUT and record.ended is None:
                await workspace.desktop.let_finish()
            await workspace.grader.agent_has_ended(task)

            # A task's outcome is that of its first step that did not complete.
            first_failure = first_failure or (ending if ending.outcome is not Outcome.COMPLETED else None)
            is_last = (
                index == len(task.steps) - 1
                or ending.outcome is Outcome.BUDGET_EXHAUSTED
                or record.ended is not None
            )
            if is_last:
                self._queue.report(replace(first_failure or ending, at=clock.now()))
            # In an isolated trial, a task's leftover processes die when it ends. A stream must do the same.
            await self._stop(task, work.command)
            self._agents.release(task.id)
            if is_last:
                return
            await workspace.desktop.close()
            if not await workspace.grader.finish_step(task) or record.ended is not None:
                self._queue.report(replace(first_failure or ending, at=clock.now()))
                return

    async def _wait_for_agent(self, task: Task, work: Work, timeout: float | None) -> Ended:
        command, out_of_budget = work.command, self._queue.out_of_budget[task.id]
        reported = self._queue.ended[task.id]
        in_time = await first_of(self._ends_in_time(work, timeout), out_of_budget.wait(), reported.wait())
        # A manager has reported the task, so this ending is ignored.
        if self._queue.tasks[task.id].ended is not None:
            return Ended(at=0, task=task.id, outcome=Outcome.GAVE_UP, message="")
        # Check the budget first, because an agent whose request was rejected may exit before it is stopped.
        if out_of_budget.message:
            await self._stop(task, command)
            return Ended(at=0, task=task.id, outcome=Outcome.BUDGET_EXHAUSTED, message=out_of_budget.message)
        if not in_time:
            await self._stop(task, command)
            message = f"the agent was stopped at the task's timeout of {timeout:g}s"
            return Ended(at=0, task=task.id, outcome=Outcome.TIMED_OUT, message=message)
        if command.flood_size:
            message = f"the agent was stopped as a fork bomb, with {command.flood_size} processes or threads"
            return Ended(at=0, task=task.id, outcome=Outcome.TIMED_OUT, message=message)
        it = work.ending()
        if not command.has_ended:
            await self._stop(task, command)
        return Ended(at=0, task=task.id, outcome=it.outcome, message=it.message, exit_code=it.exit_code)

    async def _ends_in_time(self, work: Work, timeout: float | None) -> bool:
        """Wait for the work. Time spent paused by the policy does not count towards the timeout."""
        started, remaining = time.monotonic(), timeout
        while not await work.wait(remaining):
            paused = self._pauser.seconds_paused(work.command)
            remaining = (timeout or 0) + paused - (time.monotonic() - started)
            if remaining <= 0:
                return False
            remaining = max(remaining, _MIN_WAIT_SECONDS)
        return True

    async def _stop(self, task: Task, command: Command) -> None:
        await self._machine.workspace(task.id).sandbox.stop(command, spare_background=task.keeps_processes)
