"""Measures the time for which a sandbox wanted CPU within its limit, and its node gave that to others.

The kernel counts how long each thread has waited to run, but not for whom. So the meter works out the least
CPU that a node with room would have given those threads, and compares that with what they got. Threads that
wait for each other or for their own quota leave no difference.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress

from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.wire import ResourceSample
from aos_operator.stream.terms import SAMPLE_PERIOD

# A quota is granted per 100 ms and a wait is counted when it ends, so one interval's delay is noisy, and the
# next one's makes up for it. Only a net delay beyond this counts.
_NOISE_SECONDS = 0.5


def runnable_shares(earlier: ResourceSample, later: ResourceSample) -> list[float]:
    """Return the share of the time between two samples for which each thread ran or waited to run."""
    if (seconds := later.taken_at - earlier.taken_at) <= 0:
        return []
    return [
        min(1.0, max(0.0, runnable - earlier.runnable_seconds.get(thread, 0.0)) / seconds)
        for thread, runnable in later.runnable_seconds.items()
        # After a scan that stopped early, a thread that it lacks may be an old one.
        if earlier.has_all_threads or thread in earlier.runnable_seconds
        # A pinned thread waits for its core by its own choice.
        if thread not in earlier.pinned_threads and thread not in later.pinned_threads
    ]


def delay_share(shares: Iterable[float], limit: float, used: float, idle: float) -> float:
    """Return the share of an interval that was lost for lack of CPU. It is negative if there was a surplus.

    `limit`, `used` and the node's `idle` are in cores. The threads are taken to have been runnable all at the
    same time, which is when a limit leaves them least.
    """
    longest = sorted(shares, reverse=True) or [0.0]
    due = [share * min(1.0, limit - rank) for rank, share in enumerate(longest) if rank < limit]
    # Threads may wait for each other on one core while another idles, as just after they were pinned to it.
    # That can cost them every core but the first.
    owed = max(due[0], sum(due) - idle)
    return longest[0] * (1 - used / owed) if owed else -used / limit


class StarvationMeter:
    """Follows the containers that share one CPU limit."""

    def __init__(self) -> None:
        self.seconds = 0.0  # lost so far
        self._uncounted = 0.0
        self._previous: Sequence[ResourceSample] = ()

    def skip(self) -> None:
        """Leave the time until the next readings unmeasured."""
        self._previous = ()

    def add(self, readings: Sequence[ResourceSample]) -> None:
        """`readings` has each container's latest, always in the same order."""
        limit = max(it.limit_millicores for it in readings) / 1000
        changed = [it for it in zip(self._previous, readings, strict=False) if it[1] is not it[0]]
        self._previous = readings
        # An idle container is not read, so its next interval is a long one, at whose end it did its work.
        shortest = min(changed, key=lambda it: it[1].taken_at - it[0].taken_at, default=None)
        if not (shortest and limit) or (seconds := shortest[1].taken_at - shortest[0].taken_at) <= 0:
            return
        used = sum(later.cpu_seconds - earlier.cpu_seconds for earlier, later in changed) / seconds
        idle = (shortest[1].node_idle_seconds - shortest[0].node_idle_seconds) / seconds
        shares = (share for earlier, later in changed for share in runnable_shares(earlier, later))
        delay = self._uncounted + seconds * delay_share(shares, limit, used, max(0.0, idle))
        self.seconds += max(0.0, delay - _NOISE_SECONDS)
        self._uncounted = min(max(delay, -_NOISE_SECONDS), _NOISE_SECONDS)


@asynccontextmanager
async def measuring_starvation(sandboxes: Sequence[Sandbox]) -> AsyncIterator[StarvationMeter]:
    """Sample containers that share one CPU limit while the block runs, or until one of them is lost."""
    meter = StarvationMeter()

    async def sample() -> None:
        with suppress(SandboxLostError):
            while sandboxes:
                await asyncio.sleep(SAMPLE_PERIOD)
                meter.add([await it.sample() for it in sandboxes])

    sampling = asyncio.create_task(sample())
    try:
        yield meter
    finally:
        sampling.cancel()
