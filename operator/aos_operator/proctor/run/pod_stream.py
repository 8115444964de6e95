"""Runs a pod's stream, from the start of the clock until every agent is stopped.

An isolated trial is a stream of one task. The gateway and the dispatcher take most of a second and 70 MB to
import, so they are imported only if the pod needs them.
"""

import gc
import os
import socket
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial

from aos_operator.proctor.errors import InterruptedTrialError, SandboxLostError
from aos_operator.proctor.gateway.budget import Exhaustion, Scope
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.agent_processes import AgentProcesses, ModelAccess, no_model
from aos_operator.proctor.run.custom_policy import consulting
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.run.machine import Machine
from aos_operator.proctor.run.message_stream import MessageStream
from aos_operator.proctor.run.pauser import Pauser
from aos_operator.proctor.run.sampler import Sampler
from aos_operator.proctor.run.solvers import Solvers
from aos_operator.proctor.run.workspace import Workspace
from aos_operator.protocol.messages import KEY_VARIABLE, Begin, Offer
from aos_operator.protocol.pod_layout import DISPATCHER_PORT, GATEWAY_PORT, listen_at
from aos_operator.stream.events import ClockStarted, Prepared
from aos_operator.stream.terms import MANAGER, Cause, CloseReason
from aos_operator.timing import Clock, Signal, first_of, map_concurrently


class PodStream:
    def __init__(
        self, machine: Machine, journal: PodJournal, assignment: Assignment, settings: Begin, clock: Clock
    ) -> None:
        self._machine = machine
        self._journal = journal
        self._assignment = assignment
        self._settings = settings
        self._clock = clock
        self._queue = LiveQueue(journal, assignment, settings, clock)
        self._sampler = Sampler(machine, journal, clock, settings, self._queue.apply_sample, self._forfeit)
        self._out_of_money = Signal()
        self._share_budget: Callable[[int], None] = lambda _: None

    async def run(self, agent_version: str) -> list[Offer]:
        """Run the stream, and return the tasks to grade."""
        async with AsyncExitStack() as servers:
            consultations = await self._open_policy(servers)
            model = await self._open_gateway(servers)
            await self._check_keyed_endpoints()
            agents = AgentProcesses(self._machine, self._journal, self._queue, self._settings, model)
            pauser = Pauser(self._queue, agents)
            run_agents = await self._prepare_runner(servers, agents, pauser)
            await self._start_clock(agent_version)
            try:
                await self._sampler.sample()
                await first_of(
                    self._interrupt_when_out_of_money(),
                    *(it() for it in consultations),
                    run_agents(),
                    self._sampler.run(),
                    self._save_as_tasks_end(agents),
                )
            except BaseException:
                # A sandbox that is lost meanwhile must not hide why the stream stopped.
                with suppress(SandboxLostError):
                    await self._stop_all_agents(agents, pauser)
                raise
            await self._stop_all_agents(agents, pauser)
            to_grade = self._queue.end_unfinished_tasks()
            for offer in to_grade:
                await self._machine.workspace(offer.task).end_work()
            await self._sampler.sample()
            self._machine.journal_usage(self._queue.tasks)
        if self._out_of_money.message:
            await self._interrupt_when_out_of_money()
        if len(to_grade) > 1 or any(it.recovery.is_saving for it in self._machine.workspaces):
            await self._save(agents)
        return to_grade

    async def _save_as_tasks_end(self, agents: AgentProcesses) -> None:
        """Runs until it is cancelled."""
        while True:
            if self._queue.is_closed or not await self._save(agents):
                await self._queue.changed.wait()

    async def _save(self, agents: AgentProcesses) -> bool:
        """Save the files of tasks that have ended, and return whether there were any."""
        has_saved, tasks = False, self._queue.tasks
        for it in self._machine.workspaces:
            if it.task is None:
                has_saved |= await it.recovery.save(tasks.values(), self._queue, agents.commands)
            # The kernel kills a task's own container only for a process in it.
            elif it.has_ended and not (it.is_idle or it.loss):
                with it.tolerating_loss():
                    has_saved |= await it.recovery.save([tasks[it.task]], self._queue, agents.commands)
        return has_saved

    async def _stop_all_agents(self, agents: AgentProcesses, pauser: Pauser) -> None:
        workspaces = self._machine.workspaces
        try:
            await map_concurrently(workspaces, partial(self._stop_agents, agents), len(workspaces))
            await pauser.resume_all()
        finally:
            for task in list(agents.running):
                agents.release(task)

    async def _stop_agents(self, agents: AgentProcesses, workspace: Workspace) -> None:
        """Stop every process, except background ones that a task's format leaves for its grader."""
        queue = self._queue
        started = (
            it.id for it in queue.tasks.values() if it.started is not None and workspace.task in (None, it.id)
        )
        tasks_with_servers = {task for task in started if queue.offers[task].definition.keeps_processes}
        with workspace.tolerating_loss():
            if tasks_with_servers and queue.is_closed:
                # The tasks that run at an overrun forfeit, and one of them holds the memory.
                spared = set() if queue.close_reason is CloseReason.MEMORY_OVERRUN else tasks_with_servers
                for task, it in agents.running.items():
                    if it.workspace is workspace:
                        await workspace.sandbox.stop(
                            it.command, spare_background=task == MANAGER or task in spared
                        )
            elif not workspace.is_idle:
                await workspace.sandbox.stop_all()

    def _listen(self, port: int) -> socket.socket:
        """Listen where agents reach the proctor: at `port` if it has its own pod, or else at any free one."""
        host = self._machine.workspaces[0].sandbox.proctor_host
        return listen_at(host, port if self._settings.pod_limits else 0)

    async def _check_keyed_endpoints(self) -> None:
        for endpoint in self._settings.keyed_endpoints:
            # Imported here because aiohttp is slow to load, and most pods have no endpoint to check.
            from aos_operator.proctor.gateway.probe import require_key_is_demanded

            await require_key_is_demanded(endpoint)

    async def _open_policy(self, servers: AsyncExitStack) -> list[Callable[[], Coroutine[None, None, None]]]:
        """Load a Custom policy, and return what must run beside the stream to ask it."""
        if (access := self._settings.custom_policy) is None:
            return []
        link = await servers.enter_async_context(consulting(access, self._queue, self._journal))
        return [partial(link.run, self._queue.changed.notify)]

    async def _open_gateway(self, servers: AsyncExitStack) -> ModelAccess:
        if (model := self._settings.model) is None:
            return no_model
        from aos_operator.proctor.gateway.ledger import Ledger
        from aos_operator.proctor.gateway.probe import Probe
        from aos_operator.proctor.gateway.server import Gateway
        from aos_operator.proctor.gateway.upstream import Upstream

        socket_path = ""
        if model.script:
            from aos_operator.proctor.gateway.scripted import agents_model, scripted_endpoint

            endpoint = scripted_endpoint(agents_model(model.name, model.script, self._queue))
            socket_path = await servers.enter_async_context(endpoint)
        upstream = Upstream(model, os.environ.get(KEY_VARIABLE, ""), socket_path)
        servers.push_async_callback(upstream.close)
        probe, ledger = Probe(model, upstream), Ledger(self._journal)
        self._share_budget = ledger.share_budget
        if model.probe_first:
            await probe.require_healthy()
        gateway = Gateway(
            self._listen(GATEWAY_PORT),
            model,
            upstream,
            probe,
            ledger,
            self._assignment,
            self._clock,
            self._on_budget_exhausted,
        )
        await servers.enter_async_context(gateway.serving())
        return gateway.access

    async def _prepare_runner(
        self, servers: AsyncExitStack, agents: AgentProcesses, pauser: Pauser
    ) -> Callable[[], Coroutine[None, None, None]]:
        machine, queue, settings = self._machine, self._queue, self._settings
        solvers = Solvers(machine, queue, agents, pauser, forfeits=settings.forfeit)
        if settings.manager is None:
            return partial(self._run_policy, solvers)
        if settings.policy.delivers_messages:
            sandbox = machine.workspace(MANAGER).sandbox
            return MessageStream(sandbox, queue, agents, settings, self._share_budget).run
        from aos_operator.proctor.run.managed_stream import ManagedStream

        managed = ManagedStream(machine, self._journal, queue, agents, solvers, self._sampler, settings)
        return partial(
            managed.run, await servers.enter_async_context(managed.dispatcher(self._listen(DISPATCHER_PORT)))
        )

    async def _run_policy(self, solvers: Solvers) -> None:
        """Start a solver for each task that the policy admits, and return when the stream has closed."""
        async with solvers.running():
            self._queue.on_admitted = solvers.start
            await self._queue.run_until_closed()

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
        if self._queue.is_closed and not exhaustion.is_stall:
            return
        if exhaustion.scope is Scope.RUN:
            self._out_of_money.set(exhaustion.message)
        elif exhaustion.scope is Scope.TASK and (
            exhaustion.task != MANAGER or self._settings.policy.delivers_messages
        ):
            self._queue.out_of_budget[exhaustion.task].set(exhaustion.message)
        else:
            self._queue.close(CloseReason.BUDGET_EXHAUSTED, exhaustion.message)

    async def _interrupt_when_out_of_money(self) -> None:
        raise InterruptedTrialError(Cause.BUDGET_SPENT, await self._out_of_money.wait())
