"""A stream under one of our policies: a fresh agent for each task that is admitted."""

import asyncio
from contextlib import suppress

from aos_operator.link.messages import Offer
from aos_operator.proctor.agents import Agents
from aos_operator.proctor.command import Command
from aos_operator.proctor.endings import outcome_of_exit
from aos_operator.proctor.live_queue import LiveQueue
from aos_operator.proctor.sampler import Sampler
from aos_operator.proctor.sandbox import ChoreError, Sandbox
from aos_operator.stream.events import Ended, Started
from aos_operator.stream.terms import Outcome


class Solvers:
    def __init__(self, sandbox: Sandbox, queue: LiveQueue, agents: Agents, sampler: Sampler) -> None:
        self._sandbox = sandbox
        self._queue = queue
        self._agents = agents
        self._sampler = sampler
        self._overlapped: set[str] = set()

    async def run(self) -> None:
        """Returns when the stream has closed."""
        workers: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:

            def start(offer: Offer) -> None:
                workers.add(worker := group.create_task(self._work(offer)))
                worker.add_done_callback(workers.discard)

            self._queue.on_admitted = start
            await self._queue.run_until_closed()
            for worker in workers:
                worker.cancel()

    async def _work(self, offer: Offer) -> None:
        task, clock = offer.task, self._queue.clock
        if not await self._agents.deliver(offer) or not self._queue.report(
            Started(at=clock.now(), task=task)
        ):
            return
        if self._agents.running:
            self._overlapped.update(self._agents.running, [task])
        kills_before = self._sampler.oom_kills
        command = await self._agents.start_solver(offer)

        if await command.wait(offer.timeout):
            await self._report_exit(task, command, kills_before)
            # Alone, a task's leftovers die when it ends. In a stream they get no more time than that.
            await self._stop(command)
        else:
            await self._stop(command)
            message = f"the agent was stopped at the task's timeout of {offer.timeout:g}s"
            self._queue.report(Ended(at=clock.now(), task=task, outcome=Outcome.TIMED_OUT, message=message))
        self._agents.put_away(task)

    async def _report_exit(self, task: str, command: Command, kills_before: int) -> None:
        if command.exit_code != 0:
            await self._sampler.sample()
        outcome, message = outcome_of_exit(
            command.exit_code,
            command.output.content(),
            oom_killed=self._sampler.oom_kills > kills_before,
            alone=task not in self._overlapped,
        )
        now = self._queue.clock.now()
        self._queue.report(
            Ended(at=now, task=task, outcome=outcome, message=message, exit_code=command.exit_code)
        )

    async def _stop(self, command: Command) -> None:
        # If the agent has broken the shell, what it left runs on until everything is stopped.
        with suppress(ChoreError):
            await self._sandbox.stop(command)
