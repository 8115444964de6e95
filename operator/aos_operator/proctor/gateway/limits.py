"""The gateway's own limits. Only an agent's own limits refuse a request; the pod's make it wait."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field


class Capacity:
    def __init__(self, total: int) -> None:
        self._free = total
        self._line = asyncio.Lock()
        self._returned = asyncio.Event()
        self._waiting = 0

    def would_wait(self, amount: int) -> bool:
        return self._waiting > 0 or amount > self._free

    @asynccontextmanager
    async def borrowed(self, amount: int) -> AsyncIterator[Callable[[int], None]]:
        """Gives a function that returns all but some of the amount early."""
        self._waiting += 1
        try:
            async with self._line:
                while amount > self._free:
                    self._returned.clear()
                    await self._returned.wait()
                self._free -= amount
        finally:
            self._waiting -= 1

        def keep_only(kept: int) -> None:
            nonlocal amount
            self._free, amount = self._free + amount - kept, kept
            self._returned.set()

        try:
            yield keep_only
        finally:
            keep_only(0)


MAX_HEAD_BYTES = 32 * 1024
MAX_REQUEST_BYTES = 32 * 2**20

# For each agent. Past the first, a request is refused. Past the others, it waits.
MAX_AGENT_CONNECTIONS = 1024
MAX_AGENT_OPEN_REQUESTS = 128
MAX_AGENT_BODY_BYTES = 64 * 2**20

# For the pod. An open request takes buffers in memory, and its body takes room on the volume.
MAX_POD_CONNECTIONS = 16384
MAX_POD_OPEN_REQUESTS = 512
MAX_POD_BODY_BYTES = 2**30


@dataclass
class AgentLoad:
    connections: int = 0
    open_requests: Capacity = field(default_factory=lambda: Capacity(MAX_AGENT_OPEN_REQUESTS))
    body_bytes: Capacity = field(default_factory=lambda: Capacity(MAX_AGENT_BODY_BYTES))
