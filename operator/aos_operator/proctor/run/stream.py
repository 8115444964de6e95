"""Runs a pod's stream, from the start of the clock until every agent is stopped.

The gateway and the dispatcher take most of a second and 70 MB to import, so only a pod that needs them does.
"""

import gc
import os
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial

from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway.budget import Exhaustion, Scope
from aos_operator.proctor.grading.examiner import Examiner
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.agents import Agents, ModelAccess, no_model
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.run.sampler import Sampler
from aos_operator.proctor.run.solvers import Pauser, Solvers
from aos_operator.proctor.sandbox.control import ChoreError
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.protocol.messages import KEY_VARIABLE, Begin, Offer
from aos_operator.stream.events import ClockStarted, Prepared
from aos_operator.stream.terms import MANAGER, Cause, CloseReason
from aos_operator.timing import Clock, Signal, first_of


class PodStream:
    def __init__(
        self,
        shell: TaskShell,
        examiner: Examiner,
        journal: PodJournal,
        assignment: Assignment,
        rules: Begin,
        clock: Clock,
    ) -> None:
        self._shell = shell
        self._sandbox = shell.sandbox
        self._examiner = examiner
        self._journal = journal
        self._assignment = assignment
        self._rules = rules
        self._clock = clock
        self._queue = LiveQueue(journal, assignment, rules, clock)
        self._sampler = Sampler(shell.sandbox, journal, clock, rules, self._queue.take_reading, self._forfeit)
        self._out_of_money = Signal()

    async def run(self, agent_version: str) -> list[Offer]:
        """Returns the tasks to grade."""
        async with AsyncExitStack() as services:
            agents = Agents(
                self._shell, self._journal, self._queue, self._rules, await self._open_gateway(services)
            )
            pauser = Pauser(self._sandbox, self._queue, agents)
            work = await self._prepare_work(services, agents, pauser)
            for offer in self._assignment.offers.values() if self._rules.owns_task else ():
                await agents.prepare_ahead(offer)
            await self._start_clock(agent_version)
            try:
                await self._sampler.sample()
                await first_of(self._interrupt_when_out_of_money(), work(), self._sampler.run())
            finally:
                try:
                    await self._stop(agents, pauser)
                finally:
                    for task in list(agents.running):
                        agents.put_away(task)
            to_grade = self._queue.cut_off()
            await self._sampler.sample()
        return to_grade

    async def _stop(self, agents: Agents, pauser: Pauser) -> None:
        """Stops everything, but for what a task's format leaves running for its grader."""
        queue = self._queue
        started = (task.id for task in queue.tasks.values() if task.started is not None)
        keepers = {task for task in started if queue.offers[task].definition.keeps_processes}
        if keepers and queue.close_reason not in (None, CloseReason.MEMORY_OVERRUN):
            with suppress(ChoreError):
                for task, (command, _) in agents.running.items():
                    await self._sandbox.stop(command, spare_detached=task == MANAGER or task in keepers)
                await pauser.continue_all()
                return
        await self._sandbox.stop_all()

    async def _open_gateway(self, services: AsyncExitStack) -> ModelAccess:
        if (model := self._rules.model) is None:
            return no_model
        from aos_operator.proctor.gateway.ledger import Ledger
        from aos_operator.proctor.gateway.probe import Probe
        from aos_operator.proctor.gateway.server import Gateway
        from aos_operator.proctor.gateway.upstream import Upstream

        upstream = Upstream(model, os.environ.get(KEY_VARIABLE, ""))
        services.push_async_callback(upstream.close)
        probe, ledger = Probe(model, upstream), Ledger(self._journal)
        if model.probe_first:
            await probe.require_answer()
        gateway = Gateway(model, upstream, probe, ledger, self._assignment, self._clock, self._budget_used)
        await services.enter_async_context(gateway.serving())
        return gateway.access

    async def _prepare_work(
        self, services: AsyncExitStack, agents: Agents, pauser: Pauser
    ) -> Callable[[], Coroutine[None, None, None]]:
        if self._rules.manager is None:
            return Solvers(self._sandbox, self._queue, agents, self._sampler, self._examiner, pauser).run
        from aos_operator.proctor.run.managed import ManagedStream

        managed = ManagedStream(self._journal, self._queue, agents, self._sampler, self._rules)
        return partial(managed.run, await services.enter_async_context(managed.dispatcher))

    async def _start_clock(self, agent_version: str) -> None:
        # All that was imported stays, so the collector need never walk it while the clock runs.
        gc.freeze()
        self._journal.add(Prepared(at=0, agent_version=agent_version))
        if self._rules.awaits_start:
            await self._assignment.start()
        else:
            self._clock.restart()
            self._journal.add(ClockStarted(at=0, unix_time=self._clock.unix_origin))

    def _forfeit(self, overrun: str) -> None:
        self._queue.close(CloseReason.MEMORY_OVERRUN, overrun)

    def _budget_used(self, exhaustion: Exhaustion) -> None:
        if self._queue.is_closed:
            return
        if exhaustion.scope is Scope.RUN:
            self._out_of_money.set(exhaustion.message)
        elif exhaustion.scope is Scope.TASK and exhaustion.task != MANAGER:
            self._queue.out_of_budget[exhaustion.task].set(exhaustion.message)
        else:
            self._queue.close(CloseReason.BUDGET_EXHAUSTED, exhaustion.message)

    async def _interrupt_when_out_of_money(self) -> None:
        raise InterruptedTrialError(Cause.BUDGET_SPENT, await self._out_of_money.wait())
