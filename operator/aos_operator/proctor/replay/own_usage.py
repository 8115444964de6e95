"""Samples the proctor's own CPU and memory, which show whether a replay's client kept up with its server."""

import asyncio
import resource
import time
from contextlib import suppress
from pathlib import Path

from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.sandbox.starvation import StarvationMeter
from aos_operator.proctor.sandbox.wire import ResourceSample
from aos_operator.stream.events import Sampled
from aos_operator.stream.terms import SAMPLE_PERIOD, Size
from aos_operator.timing import Clock

READINGS = "process"  # for SandboxReady.readings


class OwnUsage:
    def __init__(self, journal: PodJournal, clock: Clock, size: Size) -> None:
        self._journal = journal
        self._clock = clock
        self._size = size
        self._starvation = StarvationMeter()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(SAMPLE_PERIOD - self._clock.now() % SAMPLE_PERIOD)
            self.sample()

    def sample(self) -> None:
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        reading = ResourceSample(
            cpu_seconds=time.process_time(),
            memory_bytes=resident_pages * resource.getpagesize(),
            oom_kills=0,
            limit_millicores=self._size.millicores,
            taken_at=time.monotonic(),
            runnable_seconds=_runnable_seconds(),
        )
        self._starvation.add([reading])
        self._journal.add(
            Sampled(
                at=self._clock.now(),
                cpu_seconds=round(reading.cpu_seconds, 4),
                memory_bytes=reading.memory_bytes,
                starved_seconds=round(self._starvation.seconds, 2),
            )
        )


def _runnable_seconds() -> dict[int, float]:
    """Return how long the event loop's thread has run or waited to run. gVisor does not tell."""
    with suppress(FileNotFoundError):
        running, waiting, _ = map(int, Path("/proc/thread-self/schedstat").read_text().split())
        return {0: (running + waiting) / 1e9}
    return {}
