"""Runs a stream under policy Agent: one agent runs throughout, and claims its tasks from the dispatcher."""

import socket
from contextlib import AbstractAsyncContextManager

from aos_operator.proctor.dispatcher.pool import Pool
from aos_operator.proctor.dispatcher.server import serving
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.agent_processes import AgentProcesses
from aos_operator.proctor.run.agent_work import Work
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.run.machine import Machine
from aos_operator.proctor.run.sampler import Sampler
from aos_operator.proctor.run.solvers import Solvers
from aos_operator.protocol.messages import Begin
from aos_operator.stream.events import ManagerStarted
from aos_operator.stream.queue import loss_outcome
from aos_operator.stream.terms import MANAGER, CloseReason
from aos_operator.timing import first_of

# After its last report, the agent has this long to see <FINISH> and exit, so that its transcript is complete.
EXIT_GRACE_SECONDS = 30.0


class ManagedStream:
    def __init__(
        self,
        machine: Machine,
        journal: PodJournal,
        queue: LiveQueue,
        agents: AgentProcesses,
        solvers: Solvers,
        sampler: Sampler,
        settings: Begin,
    ) -> None:
        self._workspace = machine.workspace(MANAGER)
        self._journal = journal
        self._queue = queue
        self._agents = agents
        self._solvers = solvers
        self._sampler = sampler
        self._settings = settings
        # A manager that has a container of its own cannot work on a task, so it starts solvers.
        self._pool = Pool(queue, agents.prepare, solvers.start if self._workspace.is_independent else None)

    def dispatcher(self, listener: socket.socket) -> AbstractAsyncContextManager[str]:
        return serving(listener, self._pool, self._settings.policy.tools, self._machine_status)

    async def run(self, mcp_url: str) -> None:
        """Start the agent, and return when the stream has closed."""
        manager, clock, workspace = self._settings.manager, self._queue.clock, self._workspace
        assert manager is not None
        self._journal.add(ManagerStarted(at=clock.now()))
        async with self._solvers.running():
            with workspace.tolerating_loss():
                work = await self._agents.start_manager(manager, mcp_url)
                await first_of(
                    self._pool.wait_for_failure(),
                    self._queue.run_until_closed(),
                    self._close_on_exit(work),
                )
                if self._queue.close_reason is CloseReason.ALL_ENDED:
                    await work.wait(min(EXIT_GRACE_SECONDS, self._settings.time_limit - clock.now()))
            if workspace.loss:
                is_overrun = workspace.loss.exited and self._settings.forfeit
                reason = CloseReason.MEMORY_OVERRUN if is_overrun else CloseReason.AGENT_EXITED
                self._queue.close(reason, f"the manager was lost: {loss_outcome(workspace.loss)[1]}")

    async def _close_on_exit(self, work: Work) -> None:
        await work.wait(None)
        # Sample and advance first: the agent may have been killed for memory, or have just reported its last
        # task.
        await self._sampler.sample()
        self._queue.advance()
        message = f"before it reported the task, {work.ending().description}"
        self._queue.close(CloseReason.AGENT_EXITED, message)

    def _machine_status(self) -> dict[str, float]:
        size, usage = self._settings.size, self._sampler.usage
        return {
            "cpus": size.cores,
            "cpus_in_use": round(usage.cores, 3),
            "memory_bytes": size.memory_bytes,
            "memory_bytes_in_use": usage.memory_bytes,
        }
