"""Samples the sandbox's CPU and memory use into the journal.

Under the memory rule Forfeit, it also reports the first sample that exceeds the machine's memory.
"""

import asyncio
from collections.abc import Callable

from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.wire import ResourceSample
from aos_operator.protocol.messages import Begin
from aos_operator.stream.events import Sampled
from aos_operator.stream.terms import SAMPLE_PERIOD, Cause
from aos_operator.stream.usage import Usage
from aos_operator.timing import Clock

_MIB = 2**20


class Sampler:
    def __init__(
        self,
        sandbox: Sandbox,
        journal: PodJournal,
        clock: Clock,
        settings: Begin,
        on_sample: Callable[[Sampled], None],
        on_overrun: Callable[[str], None],
    ) -> None:
        self._sandbox = sandbox
        self._journal = journal
        self._clock = clock
        self._settings = settings
        self._on_sample = on_sample
        self._on_overrun = on_overrun
        self.oom_kills = 0
        self.usage = Usage()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(SAMPLE_PERIOD - self._clock.now() % SAMPLE_PERIOD)
            await self.sample()

    async def sample(self, *, only_after_kill: bool = False) -> None:
        """With `only_after_kill`, the sample is dropped unless it shows a new kill for memory."""
        reading = await self._sandbox.sample()
        if reading.oom_kills and not reading.has_reached_limit:
            message = "the kernel killed a process for memory, though the sandbox never reached its own limit"
            raise InterruptedTrialError(Cause.NODE_OUT_OF_MEMORY, message)
        if only_after_kill and reading.oom_kills == self.oom_kills:
            return
        sample = Sampled(
            at=self._clock.now(),
            cpu_seconds=round(reading.cpu_seconds, 4),
            memory_bytes=reading.memory_bytes,
            oom_kills=reading.oom_kills,
        )
        self._journal.add(sample)
        self.usage.add(sample)
        self._on_sample(sample)
        self.oom_kills = reading.oom_kills
        if self._settings.forfeit and (
            overrun := describe_overrun(reading, self._settings.size.memory_bytes)
        ):
            self._on_overrun(overrun)


def is_node_short_of_memory(reading: ResourceSample | None) -> bool:
    """Whether the node could not have given the sandbox the rest of its limit."""
    if reading is None or reading.has_reached_limit:
        return False
    return 0 < reading.node_free_bytes < reading.limit_bytes - reading.memory_bytes


def describe_overrun(reading: ResourceSample, machine_bytes: int) -> str | None:
    machine = f"the machine's {machine_bytes / _MIB:.0f} MiB"
    if reading.memory_bytes > machine_bytes:
        return f"the sandbox used {reading.memory_bytes / _MIB:.0f} MiB, over {machine}"
    # Between two samples, a spike can reach the container's own limit, which is higher, and be killed.
    if reading.oom_kills:
        return f"the sandbox went so far over {machine} that the kernel killed a process"
    return None
