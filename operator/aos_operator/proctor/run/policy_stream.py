"""Runs a stream under any policy but Agent: a new agent process is started for each admitted task."""

import asyncio
import signal
import time
from collections import defaultdict

from msgspec.structs import replace

from aos_operator.proctor.grading.task_grader import TaskGrader
from aos_operator.proctor.run.agent_processes import AgentProcesses, outcome_of_exit
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.run.sampler import Sampler
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.protocol.messages import Offer
from aos_operator.stream.events import Ended, Started
from aos_operator.stream.terms import Outcome
from aos_operator.suites.task import Task
from aos_operator.timing import first_of

# The minimum wait, so that a paused task with almost no time left is not polled in a busy loop.
_MIN_WAIT_SECONDS = 0.1


class Pauser:
    """Sends SIGSTOP and SIGCONT to agents' processes, to match the tasks that the policy has paused."""

    def __init__(self, sandbox: Sandbox, queue: LiveQueue, agents: AgentProcesses) -> None:
        self._sandbox = sandbox
        self._queue = queue
        self._agents = agents
        self._paused_since: dict[Command, float] = {}
        self._earlier_pauses: defaultdict[Command, float] = defaultdict(float)

    def seconds_paused(self, command: Command) -> float:
        now = time.monotonic()
        return self._earlier_pauses.get(command, 0.0) + now - self._paused_since.get(command, now)

    async def run(self) -> None:
        while True:
            running = self._agents.running
            commands = (running[task][0] for task in self._queue.paused if task in running)
            wanted = {it for it in commands if it.pid and not it.has_ended}
            if wanted == self._paused_since.keys():
                await self._queue.changed.wait()
            else:
                await self._apply(wanted)

    async def resume_all(self) -> None:
        """Resume every stopped process, even one that outlived its command, since a grader may need it."""
        await self._apply(set())

    async def _apply(self, wanted: set[Command]) -> None:
        for command in wanted - self._paused_since.keys():
            self._paused_since[command] = time.monotonic()
            await self._sandbox.signal(command, signal.SIGSTOP)
        for command in self._paused_since.keys() - wanted:
            self._earlier_pauses[command] += time.monotonic() - self._paused_since.pop(command)
            await self._sandbox.signal(command, signal.SIGCONT)


class PolicyStream:
    def __init__(
        self,
        sandbox: Sandbox,
        queue: LiveQueue,
        agents: AgentProcesses,
        sampler: Sampler,
        task_grader: TaskGrader,
        pauser: Pauser,
    ) -> None:
        self._sandbox = sandbox
        self._queue = queue
        self._agents = agents
        self._sampler = sampler
        self._task_grader = task_grader
        self._pauser = pauser
        self._overlapped: set[str] = set()  # tasks that ran at the same time as another

    async def run(self) -> None:
        """Run admitted tasks, and return when the stream has closed."""
        workers: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:

            def start(offer: Offer) -> None:
                workers.add(worker := group.create_task(self._run_task(offer)))
                worker.add_done_callback(workers.discard)

            self._queue.on_admitted = start
            workers.add(group.create_task(self._pauser.run()))
            await self._queue.run_until_closed()
            for worker in workers:
                worker.cancel()

    async def _run_task(self, offer: Offer) -> None:
        task, clock = offer.definition, self._queue.clock
        first_failure: Ended | None = None
        for index, step in enumerate(task.steps):
            if not await self._agents.prepare(offer, index):
                return
            if index == 0 and not self._queue.report(Started(at=clock.now(), task=task.id)):
                return
            if self._agents.running:
                self._overlapped.update(self._agents.running, [task.id])
            self._task_grader.begin_step(task.id, index)
            kills_before = self._sampler.oom_kills
            command = await self._agents.start_solver(offer, index)
            ending = await self._wait_for_agent(task, command, step.timeout, kills_before)
            await self._task_grader.agent_has_ended(task)

            # A task's outcome is that of its first step that did not complete.
            first_failure = first_failure or (ending if ending.outcome is not Outcome.COMPLETED else None)
            is_last = index == len(task.steps) - 1 or ending.outcome is Outcome.BUDGET_EXHAUSTED
            if is_last:
                self._queue.report(replace(first_failure or ending, at=clock.now()))
            # In an isolated trial, a task's leftover processes die when it ends. A stream must do the same.
            await self._stop(task, command)
            self._agents.release(task.id)
            if is_last:
                return
            if not await self._task_grader.finish_step(task):
                self._queue.report(replace(first_failure or ending, at=clock.now()))
                return

    async def _wait_for_agent(
        self, task: Task, command: Command, timeout: float | None, kills_before: int
    ) -> Ended:
        out_of_budget = self._queue.out_of_budget[task.id]
        in_time = await first_of(self._ends_in_time(command, timeout), out_of_budget.wait())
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
        await self._sampler.sample(only_after_kill=command.exit_code == 0)
        outcome, message = outcome_of_exit(
            command.exit_code,
            command.output.content(),
            oom_killed=self._sampler.oom_kills > kills_before,
            alone=task.id not in self._overlapped,
        )
        return Ended(at=0, task=task.id, outcome=outcome, message=message, exit_code=command.exit_code)

    async def _ends_in_time(self, command: Command, timeout: float | None) -> bool:
        """Wait for the command. Time spent paused by the policy does not count towards the timeout."""
        started, remaining = time.monotonic(), timeout
        while not await command.wait(remaining):
            remaining = (timeout or 0) + self._pauser.seconds_paused(command) - (time.monotonic() - started)
            if remaining <= 0:
                return False
            remaining = max(remaining, _MIN_WAIT_SECONDS)
        return True

    async def _stop(self, task: Task, command: Command) -> None:
        await self._sandbox.stop(command, spare_background=task.keeps_processes)
