"""Sends SIGSTOP and SIGCONT to agents' processes, to match the tasks that the policy has paused."""

import asyncio
import signal
import time
from collections import defaultdict
from collections.abc import Mapping

from aos_operator.proctor.run.agent_processes import AgentProcesses
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.run.workspace import Workspace
from aos_operator.proctor.sandbox.command import Command


class Pauser:
    def __init__(self, queue: LiveQueue, agents: AgentProcesses) -> None:
        self._queue = queue
        self._agents = agents
        self._paused: dict[Command, tuple[Workspace, float]] = {}  # with the time of the pause
        self._earlier_pauses: defaultdict[Command, float] = defaultdict(float)

    def seconds_paused(self, command: Command) -> float:
        current = time.monotonic() - self._paused[command][1] if command in self._paused else 0.0
        return self._earlier_pauses.get(command, 0.0) + current

    async def run(self) -> None:
        while True:
            running = self._agents.running
            agents = (running[task] for task in self._queue.paused if task in running)
            wanted = {
                it.command: it.workspace for it in agents if it.command.pid and not it.command.has_ended
            }
            if wanted.keys() == self._paused.keys():
                await self._queue.changed.wait()
            else:
                await self._apply(wanted)

    async def resume_all(self) -> None:
        """Resume every stopped process, even one that outlived its command, since a grader may need it."""
        await self._apply({})

    async def _apply(self, wanted: Mapping[Command, Workspace]) -> None:
        async def send(command: Command, workspace: Workspace, number: signal.Signals) -> None:
            with workspace.tolerating_loss():
                # What the agent has started on its desktop is its work too.
                for it in (command, *workspace.desktop.commands):
                    await workspace.sandbox.signal(it, number)

        now, signals = time.monotonic(), []
        for command in wanted.keys() - self._paused.keys():
            self._paused[command] = wanted[command], now
            signals.append(send(command, wanted[command], signal.SIGSTOP))
        for command in self._paused.keys() - wanted.keys():
            workspace, since = self._paused.pop(command)
            self._earlier_pauses[command] += now - since
            signals.append(send(command, workspace, signal.SIGCONT))
        # Shielded, or a task could stay stopped though it no longer counts as paused.
        await asyncio.shield(asyncio.gather(*signals))
