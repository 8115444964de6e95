"""Runs a pod's tasks through the queue, from the start of the clock until every process is stopped."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from aos_operator.link.messages import Begin, Offer
from aos_operator.proctor.agent_script import prepare_agent
from aos_operator.proctor.assignment import Assignment
from aos_operator.proctor.channel import SandboxLostError
from aos_operator.proctor.command import Command
from aos_operator.proctor.endings import outcome_of_exit
from aos_operator.proctor.journal import PodJournal
from aos_operator.proctor.sampler import Sampler
from aos_operator.proctor.sandbox import ChoreError, Sandbox
from aos_operator.stream.events import Admitted, Ended, Event, Graded, Started
from aos_operator.stream.policies import build_policy
from aos_operator.stream.queue import Queue, never_started
from aos_operator.stream.terms import CloseReason, Grade, Outcome
from aos_operator.timing import Clock


class PodStream:
    def __init__(
        self, sandbox: Sandbox, journal: PodJournal, assignment: Assignment, rules: Begin, clock: Clock
    ) -> None:
        self._sandbox = sandbox
        self._journal = journal
        self._assignment = assignment
        self._rules = rules
        self._clock = clock
        self._queue = Queue(build_policy(rules.policy), rules.size, rules.time_limit)
        self._sampler = Sampler(sandbox, journal, clock, rules, self._forfeit)
        self._agents: dict[str, Command] = {}
        self._overlapped: set[str] = set()
        self._overrun = ""
        self._closed_at = 0.0
        self._to_grade: list[Offer] = []

    async def run(self) -> list[Offer]:
        """Returns the tasks to grade, in the order in which they started."""
        try:
            await self._sampler.sample()
            await self._work_until_closed()
            await self._sandbox.stop_all()
            self._cut_off()
            await self._sampler.sample()
        finally:
            for task in list(self._agents):
                self._put_away(task)
        return self._to_grade

    async def _work_until_closed(self) -> None:
        async with asyncio.TaskGroup() as group:
            running = {group.create_task(self._sampler.run())}
            while True:
                for task in self._advance():
                    worker = group.create_task(self._work(self._assignment.offers[task]))
                    running.add(worker)
                    worker.add_done_callback(running.discard)
                if self._queue.close_reason:
                    break
                await self._assignment.changed.wait(self._queue.next_wake() - self._clock.now())
            for worker in running:
                worker.cancel()

    def _advance(self) -> list[str]:
        if self._queue.close_reason:
            return []
        for event in self._assignment.news():
            self._queue.apply(event)
        self._closed_at = min(self._clock.now(), self._rules.time_limit)
        decisions = self._queue.advance(self._closed_at)
        self._journal_all(decisions)
        return [event.task for event in decisions if isinstance(event, Admitted)]

    async def _work(self, offer: Offer) -> None:
        if not await self._deliver(offer):
            return
        command = self._agents[offer.task] = self._sandbox.new_command()
        if len(self._agents) > 1:
            self._overlapped.update(self._agents)
        now = self._clock.now()
        deadline = (
            min(self._rules.time_limit, now + offer.timeout) if offer.timeout else self._rules.time_limit
        )
        script = prepare_agent(offer, command.folder, self._clock.unix_origin + deadline)
        kills_before = self._sampler.oom_kills
        if not self._report(Started(at=now, task=offer.task)):
            return
        self._to_grade.append(offer)
        await command.start(script)

        if await command.wait(offer.timeout):
            await self._report_exit(offer.task, command, kills_before)
            # Alone, a task's leftovers die when it ends. In a stream they get no more time than that.
            await self._stop(command)
        else:
            await self._stop(command)
            message = f"the agent was stopped at the task's timeout of {offer.timeout:g}s"
            self._report(
                Ended(at=self._clock.now(), task=offer.task, outcome=Outcome.TIMED_OUT, message=message)
            )
        self._put_away(offer.task)

    async def _deliver(self, offer: Offer) -> bool:
        uploads = offer.inputs + offer.launch.uploads
        try:
            if uploads:
                await self._sandbox.deliver(uploads, offer.workdir)
        except ChoreError as error:
            message = f"the task's files could not be copied in: {error}"
            if not self._to_grade:
                # No agent has run yet, so the image is at fault.
                raise SandboxLostError(message) from error
            self._report(
                Ended(at=self._clock.now(), task=offer.task, outcome=Outcome.SANDBOX_BROKEN, message=message)
            )
            return False
        return True

    async def _report_exit(self, task: str, command: Command, kills_before: int) -> None:
        if command.exit_code != 0:
            await self._sampler.sample()
        outcome, message = outcome_of_exit(
            command.exit_code,
            command.output.content(),
            oom_killed=self._sampler.oom_kills > kills_before,
            alone=task not in self._overlapped,
        )
        self._report(
            Ended(
                at=self._clock.now(), task=task, outcome=outcome, message=message, exit_code=command.exit_code
            )
        )

    async def _stop(self, command: Command) -> None:
        # If the agent has broken the shell, what it left runs on until everything is stopped.
        with suppress(ChoreError):
            await self._sandbox.stop(command)

    def _report(self, event: Started | Ended) -> bool:
        """Nothing starts or finishes once the stream is over, even if the main loop has yet to wake."""
        if self._queue.close_reason or event.at >= self._rules.time_limit:
            return False
        self._queue.apply(event)
        self._journal.add(event)
        self._assignment.changed.notify()
        return True

    def _forfeit(self, overrun: str) -> None:
        if not self._queue.close_reason:
            self._overrun = overrun
            self._closed_at = min(self._clock.now(), self._rules.time_limit)
            self._journal_all(self._queue.close(self._closed_at, CloseReason.MEMORY_OVERRUN))
            self._assignment.changed.notify()

    def _cut_off(self) -> None:
        at, reason = self._closed_at, self._queue.close_reason
        assert reason is not None
        for task in self._queue.active:
            if not self._queue.has_started(task):
                self._journal.add(never_started(task, at, reason))
            elif reason is CloseReason.MEMORY_OVERRUN:
                self._journal.add(
                    Ended(at=at, task=task, outcome=Outcome.OUT_OF_MEMORY, message=self._overrun)
                )
                self._journal.add(Graded(at=at, task=task, grade=Grade.NOT_GRADED, reward=0.0))
                self._to_grade.remove(self._assignment.offers[task])
            else:
                message = "the agent was stopped at the time limit"
                self._journal.add(Ended(at=at, task=task, outcome=Outcome.TIMED_OUT, message=message))

    def _put_away(self, task: str) -> None:
        command = self._agents.pop(task)
        command.close()
        self._journal.keep_output(self._clock.now(), task, "agent", command.output)

    def _journal_all(self, events: Iterable[Event]) -> None:
        for event in events:
            self._journal.add(event)
