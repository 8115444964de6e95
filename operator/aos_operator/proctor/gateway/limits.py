"""The gateway's limits on connections and request sizes, which protect the proctor's memory and disk.

Only a per-agent limit can reject a request. A per-pod limit makes it wait, so that one agent cannot make
another's requests fail.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

MAX_HEAD_BYTES = 32 * 1024
MAX_REQUEST_BYTES = 128 * 2**20
# Of a request without its images. Only this part is ever held in memory.
MAX_TEXT_BYTES = 32 * 2**20
# Bounds the number of JSON values, and so the memory that reading a request takes.
MAX_COMMAS = 1_000_000

# Per agent. A request beyond the first limit is rejected. Beyond the other two, it waits.
MAX_AGENT_CONNECTIONS = 1024
MAX_AGENT_OPEN_REQUESTS = 128
MAX_AGENT_BODY_BYTES = MAX_REQUEST_BYTES + 32 * 2**20

# Per pod. An open request takes buffers in memory, and its body takes space on the volume.
MAX_POD_CONNECTIONS = 16384
MAX_POD_OPEN_REQUESTS = 512
MAX_POD_BODY_BYTES = 2**30


class Capacity:
    """A weighted semaphore. Waiters are served in order of arrival."""

    def __init__(self, total: int) -> None:
        self._free = total
        self._queue = asyncio.Lock()
        self._released = asyncio.Event()
        self._waiting = 0

    def would_wait(self, amount: int) -> bool:
        return self._waiting > 0 or amount > self._free

    @asynccontextmanager
    async def reserve(self, amount: int) -> AsyncIterator[Callable[[int], None]]:
        """Hold `amount` until the block ends. Yields a function that shrinks the reservation early."""
        self._waiting += 1
        try:
            async with self._queue:
                while amount > self._free:
                    self._released.clear()
                    await self._released.wait()
                self._free -= amount
        finally:
            self._waiting -= 1

        def shrink_to(new_amount: int) -> None:
            nonlocal amount
            self._free, amount = self._free + amount - new_amount, new_amount
            self._released.set()

        try:
            yield shrink_to
        finally:
            shrink_to(0)


@dataclass
class AgentLoad:
    """What one agent is using of its per-agent limits."""

    connections: int = 0
    open_requests: Capacity = field(default_factory=lambda: Capacity(MAX_AGENT_OPEN_REQUESTS))
    body_bytes: Capacity = field(default_factory=lambda: Capacity(MAX_AGENT_BODY_BYTES))
