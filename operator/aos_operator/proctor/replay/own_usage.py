"""Samples the proctor's own CPU and memory, which show whether a replay's client kept up with its server."""

import asyncio
import resource
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aos_operator.proctor.link.journal import PodJournal
from aos_operator.stream.events import Sampled
from aos_operator.stream.terms import SAMPLE_PERIOD, Size
from aos_operator.timing import Clock

READINGS = "process"  # for SandboxReady.readings
_BACKLOG_SHARE = 0.9


class Times(NamedTuple):
    """In seconds."""

    clock: float
    running: float
    waiting: float  # for a core


def starved_seconds(earlier: Times, later: Times, cores: float) -> float:
    """Return the time that conversations lost between two readings because the node withheld CPU.

    A short wait for a core delays one token and none after it. So time is lost only while the client never
    catches up, which is when it is nearly always running or waiting to.
    """
    seconds, running, waiting = (b - a for a, b in zip(earlier, later, strict=True))
    has_backlog = running + waiting >= _BACKLOG_SHARE * seconds
    return max(0.0, min(waiting, seconds - running / min(1.0, cores))) if has_backlog else 0.0


class OwnUsage:
    def __init__(self, journal: PodJournal, clock: Clock, size: Size) -> None:
        self._journal = journal
        self._clock = clock
        self._size = size
        self._latest: Times | None = None
        self._starved = 0.0

    async def run(self) -> None:
        while True:
            await asyncio.sleep(SAMPLE_PERIOD - self._clock.now() % SAMPLE_PERIOD)
            self.sample()

    def sample(self) -> None:
        times = Times(self._clock.now(), time.process_time(), _waiting_seconds())
        self._starved += starved_seconds(self._latest or times, times, self._size.cores)
        self._latest = times
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        self._journal.add(
            Sampled(
                at=times.clock,
                cpu_seconds=round(times.running, 4),
                memory_bytes=resident_pages * resource.getpagesize(),
                starved_seconds=round(self._starved, 2),
            )
        )


def _waiting_seconds() -> float:
    """Return how long the event loop's thread has waited for a core. gVisor does not tell."""
    with suppress(FileNotFoundError):
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    return 0.0
