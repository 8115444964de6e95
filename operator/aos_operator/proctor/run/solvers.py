"""A stream under one of our policies: a fresh agent for each task that is admitted."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

from msgspec.structs import replace

from aos_operator.proctor.grading.examiner import Examiner
from aos_operator.proctor.run.agents import Agents, outcome_of_exit
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.run.sampler import Sampler
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import ChoreError, Sandbox
from aos_operator.protocol.messages import Offer
from aos_operator.stream.events import Ended, Started
from aos_operator.stream.terms import Outcome
from aos_operator.suites.task import Task
from aos_operator.timing import first_of


class Pauser:
    def __init__(self, sandbox: Sandbox, queue: LiveQueue, agents: Agents) -> None:
        self._sandbox = sandbox
        self._queue = queue
        self._agents = agents
        self._asked: set[Command] = set()
        self._since: dict[Command, float] = {}  # of those that really were stopped
        self._earlier: defaultdict[Command, float] = defaultdict(float)
        self._stopped: set[int] = set()

    def seconds_paused(self, command: Command) -> float:
        now = time.monotonic()
        return self._earlier.get(command, 0.0) + now - self._since.get(command, now)

    async def run(self) -> None:
        while True:
            running = self._agents.running
            commands = (running[task][0] for task in self._queue.paused if task in running)
            wanted = {it for it in commands if it.waiter_pid and not it.has_ended}
            if wanted == self._asked:
                await self._queue.changed.wait()
                continue
            # If the agent has broken the shell, it runs on and answers for the memory itself.
            with suppress(ChoreError):
                await self._bring_about(wanted)

    async def continue_all(self) -> None:
        """Also what has outlived its command, which a format may leave running for its grader."""
        stopped, self._stopped = self._stopped, set()
        if stopped:
            await self._sandbox.chore(f"kill -s CONT {' '.join(map(str, stopped))} 2>/dev/null || :")

    async def _bring_about(self, wanted: set[Command]) -> None:
        to_pause, to_resume, self._asked = wanted - self._asked, self._asked - wanted, wanted
        for command in to_resume & self._since.keys():
            self._earlier[command] += time.monotonic() - self._since.pop(command)
        if to_pause:
            self._stopped |= await self._sandbox.signal(to_pause, "STOP")
            self._since |= dict.fromkeys(to_pause, time.monotonic())
        if not wanted:
            await self.continue_all()
        elif to_resume:
            await self._sandbox.signal(to_resume, "CONT")


# So that a task which is paused with no time left is not asked after without end.
_SHORTEST_WAIT = 0.1


class Solvers:
    def __init__(
        self,
        sandbox: Sandbox,
        queue: LiveQueue,
        agents: Agents,
        sampler: Sampler,
        examiner: Examiner,
        pauser: Pauser,
    ) -> None:
        self._sandbox = sandbox
        self._queue = queue
        self._agents = agents
        self._sampler = sampler
        self._examiner = examiner
        self._pauser = pauser
        self._overlapped: set[str] = set()

    async def run(self) -> None:
        """Returns when the stream has closed."""
        workers: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:

            def start(offer: Offer) -> None:
                workers.add(worker := group.create_task(self._work(offer)))
                worker.add_done_callback(workers.discard)

            self._queue.on_admitted = start
            workers.add(group.create_task(self._pauser.run()))
            await self._queue.run_until_closed()
            for worker in workers:
                worker.cancel()

    async def _work(self, offer: Offer) -> None:
        task, clock = offer.definition, self._queue.clock
        trouble: Ended | None = None
        for index, step in enumerate(task.steps):
            if not await self._agents.prepare(offer, index):
                return
            if index == 0 and not self._queue.report(Started(at=clock.now(), task=task.id)):
                return
            if self._agents.running:
                self._overlapped.update(self._agents.running, [task.id])
            self._examiner.step_begins(task.id, index)
            kills_before = self._sampler.oom_kills
            command = await self._agents.start_solver(offer, index)
            ending = await self._await_ending(task, command, step.timeout, kills_before)

            # A task's outcome is that of its first step to go wrong.
            trouble = trouble or (ending if ending.outcome is not Outcome.COMPLETED else None)
            is_last = index == len(task.steps) - 1 or ending.outcome is Outcome.BUDGET_EXHAUSTED
            if is_last:
                self._queue.report(replace(trouble or ending, at=clock.now()))
            # Alone, a task's leftovers die when it ends. In a stream they get no more time than that.
            await self._stop(task, command)
            self._agents.put_away(task.id)
            if not is_last and not await self._examiner.allows_next_step(task):
                self._queue.report(replace(trouble or ending, at=clock.now()))
                return

    async def _await_ending(
        self, task: Task, command: Command, timeout: float | None, kills_before: int
    ) -> Ended:
        out_of_budget = self._queue.out_of_budget[task.id]
        in_time = await first_of(self._ends_in_time(command, timeout), out_of_budget.wait())
        # Checked first, since an agent whose request was refused may exit before it is stopped.
        if out_of_budget.message:
            await self._stop(task, command)
            return Ended(at=0, task=task.id, outcome=Outcome.BUDGET_EXHAUSTED, message=out_of_budget.message)
        if not in_time:
            await self._stop(task, command)
            message = f"the agent was stopped at the task's timeout of {timeout:g}s"
            return Ended(at=0, task=task.id, outcome=Outcome.TIMED_OUT, message=message)
        if command.exit_code != 0:
            await self._sampler.sample()
        outcome, message = outcome_of_exit(
            command.exit_code,
            command.output.content(),
            oom_killed=self._sampler.oom_kills > kills_before,
            alone=task.id not in self._overlapped,
        )
        return Ended(at=0, task=task.id, outcome=outcome, message=message, exit_code=command.exit_code)

    async def _ends_in_time(self, command: Command, timeout: float | None) -> bool:
        """A pause is the policy's doing, so the task's own timeout leaves it out."""
        began, left = time.monotonic(), timeout
        while not await command.wait(left):
            left = (timeout or 0) + self._pauser.seconds_paused(command) - (time.monotonic() - began)
            if left <= 0:
                return False
            left = max(left, _SHORTEST_WAIT)
        return True

    async def _stop(self, task: Task, command: Command) -> None:
        # If the agent has broken the shell, what it left runs on until everything is stopped.
        with suppress(ChoreError):
            await self._sandbox.stop(command, spare_detached=task.keeps_processes)
