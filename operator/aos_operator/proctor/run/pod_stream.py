"""Runs a pod's stream, from the start of the clock until every agent is stopped.

An isolated trial is a stream of one task. The gateway and the dispatcher take most of a second and 70 MB to
import, so they are imported only if the pod needs them.
"""

import gc
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial

from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway.budget import Exhaustion, Scope
from aos_operator.proctor.grading.task_grader import TaskGrader
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.agent_processes import AgentProcesses, ModelAccess, no_model
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.run.policy_stream import Pauser, PolicyStream
from aos_operator.proctor.run.recovery import Recovery
from aos_operator.proctor.run.sampler import Sampler
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.protocol.messages import KEY_VARIABLE, Begin, Offer
from aos_operator.stream.events import ClockStarted, Prepared
from aos_operator.stream.terms import MANAGER, Cause, CloseReason
from aos_operator.timing import Clock, Signal, first_of


class PodStream:
    def __init__(
        self,
        shell: TaskShell,
        task_grader: TaskGrader,
        recovery: Recovery,
        journal: PodJournal,
        assignment: Assignment,
        settings: Begin,
        clock: Clock,
    ) -> None:
        self._shell = shell
        self._sandbox = shell.sandbox
        self._task_grader = task_grader
        self._recovery = recovery
        self._journal = journal
        self._assignment = assignment
        self._settings = settings
        self._clock = clock
        self._queue = LiveQueue(journal, assignment, settings, clock)
        self._sampler = Sampler(
            shell.sandbox, journal, clock, settings, self._queue.apply_sample, self._forfeit
        )
        self._out_of_money = Signal()

    async def run(self, agent_version: str, after_set_up: Callable[[], Awaitable[None]]) -> list[Offer]:
        """Run the stream, and return the tasks to grade."""
        async with AsyncExitStack() as services:
            agents = AgentProcesses(
                self._shell, self._journal, self._queue, self._settings, await self._open_gateway(services)
            )
            pauser = Pauser(self._sandbox, self._queue, agents)
            run_agents = await self._prepare_runner(services, agents, pauser)
            for offer in self._assignment.offers.values() if self._settings.owns_task else ():
                await agents.prepare_before_clock(offer)
            await after_set_up()
            await self._start_clock(agent_version)
            try:
                await self._sampler.sample()
                await first_of(
                    self._interrupt_when_out_of_money(),
                    run_agents(),
                    self._sampler.run(),
                    self._recovery.save_as_tasks_end(self._queue, agents.commands),
                )
            finally:
                try:
                    await self._stop_agents(agents, pauser)
                finally:
                    for task in list(agents.running):
                        agents.release(task)
            to_grade = self._queue.end_unfinished_tasks()
            await self._sampler.sample()
        if len(to_grade) > 1:
            await self._recovery.save(self._queue, agents.commands)
        return to_grade

    async def _stop_agents(self, agents: AgentProcesses, pauser: Pauser) -> None:
        """Stop every process, except background ones that a task's format leaves for its grader."""
        queue = self._queue
        started = (task.id for task in queue.tasks.values() if task.started is not None)
        tasks_with_servers = {task for task in started if queue.offers[task].definition.keeps_processes}
        if tasks_with_servers and queue.is_closed:
            # The tasks that run at an overrun forfeit, and one of them holds the memory.
            spared = set() if queue.close_reason is CloseReason.MEMORY_OVERRUN else tasks_with_servers
            for task, (command, _) in agents.running.items():
                await self._sandbox.stop(command, spare_background=task == MANAGER or task in spared)
            await pauser.resume_all()
        else:
            await self._sandbox.stop_all()

    async def _open_gateway(self, services: AsyncExitStack) -> ModelAccess:
        if (model := self._settings.model) is None:
            return no_model
        from aos_operator.proctor.gateway.ledger import Ledger
        from aos_operator.proctor.gateway.probe import Probe
        from aos_operator.proctor.gateway.server import Gateway
        from aos_operator.proctor.gateway.upstream import Upstream

        upstream = Upstream(model, os.environ.get(KEY_VARIABLE, ""))
        services.push_async_callback(upstream.close)
        probe, ledger = Probe(model, upstream), Ledger(self._journal)
        if model.probe_first:
            await probe.require_healthy()
        gateway = Gateway(
            model, upstream, probe, ledger, self._assignment, self._clock, self._on_budget_exhausted
        )
        await services.enter_async_context(gateway.serving())
        return gateway.access

    async def _prepare_runner(
        self, services: AsyncExitStack, agents: AgentProcesses, pauser: Pauser
    ) -> Callable[[], Coroutine[None, None, None]]:
        if self._settings.manager is None:
            return PolicyStream(
                self._sandbox, self._queue, agents, self._sampler, self._task_grader, pauser
            ).run
        from aos_operator.proctor.run.managed_stream import ManagedStream

        managed = ManagedStream(self._journal, self._queue, agents, self._sampler, self._settings)
        return partial(managed.run, await services.enter_async_context(managed.dispatcher))

    async def _start_clock(self, agent_version: str) -> None:
        # Imported objects are never freed, so exclude them from garbage collection while the clock runs.
        gc.freeze()
        self._journal.add(Prepared(at=0, agent_version=agent_version))
        if self._settings.awaits_start:
            await self._assignment.wait_for_start()
        else:
            self._clock.restart()
            self._journal.add(ClockStarted(at=0, unix_time=self._clock.unix_origin))

    def _forfeit(self, overrun: str) -> None:
        self._queue.close(CloseReason.MEMORY_OVERRUN, overrun)

    def _on_budget_exhausted(self, exhaustion: Exhaustion) -> None:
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
