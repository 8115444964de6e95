"""Samples the machine's CPU and memory use into the journal.

Under the memory rule Forfeit, it also reports the first sample that exceeds the machine's memory.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping

from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.machine import Machine
from aos_operator.proctor.run.workspace import Workspace
from aos_operator.proctor.sandbox.wire import ResourceSample
from aos_operator.protocol.messages import Begin
from aos_operator.stream.events import Sampled
from aos_operator.stream.task_use import Reading
from aos_operator.stream.terms import SAMPLE_PERIOD, Cause
from aos_operator.stream.usage import Usage
from aos_operator.timing import Clock

_MIB = 2**20


class Sampler:
    def __init__(
        self,
        machine: Machine,
        journal: PodJournal,
        clock: Clock,
        settings: Begin,
        on_sample: Callable[[Sampled, Mapping[str, Reading]], None],
        on_overrun: Callable[[str], None],
    ) -> None:
        self._machine = machine
        self._journal = journal
        self._clock = clock
        self._settings = settings
        self._on_sample = on_sample
        self._on_overrun = on_overrun
        self._journalled_kills: Counter[Workspace] = Counter()
        self._latest_at = 0.0
        self.usage = Usage()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(SAMPLE_PERIOD - self._clock.now() % SAMPLE_PERIOD)
            await self.sample()

    async def sample(self) -> None:
        reading, is_complete = await self._machine.read()
        if is_complete and reading.oom_kills and not reading.has_reached_limit:
            message = "the kernel killed a process for memory, though the sandbox never reached its own limit"
            raise InterruptedTrialError(Cause.NODE_OUT_OF_MEMORY, message)
        hit = [it for it in self._machine.workspaces if it.oom_kills != self._journalled_kills[it]]
        for workspace in hit:
            self._journalled_kills[workspace] = workspace.oom_kills
        age = time.monotonic() - reading.taken_at
        self._latest_at = max(self._latest_at, round(self._clock.now() - age, 4))
        sample = Sampled(
            at=self._latest_at,
            cpu_seconds=round(reading.cpu_seconds, 4),
            memory_bytes=reading.memory_bytes,
            oom_kills=reading.oom_kills,
            killed_in=tuple(it.task for it in hit if it.task and it.is_independent),
            starved_seconds=round(self._machine.starved_seconds, 2),
        )
        self._journal.add(sample)
        self.usage.add(sample)
        self._on_sample(sample, self._machine.readings_by_task())
        if self._settings.forfeit and (
            overrun := describe_overrun(reading, self._settings.size.memory_bytes)
        ):
            self._on_overrun(overrun)


def describe_overrun(reading: ResourceSample, machine_bytes: int) -> str | None:
    machine = f"the machine's {machine_bytes / _MIB:.0f} MiB"
    if reading.memory_bytes > machine_bytes:
        return f"the sandbox used {reading.memory_bytes / _MIB:.0f} MiB, over {machine}"
    # Between two samples, a spike can reach the container's own limit, which is higher, and be killed.
    if reading.oom_kills:
        return f"the sandbox went so far over {machine} that the kernel killed a process"
    return None
