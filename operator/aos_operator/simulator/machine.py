"""Models tasks that share cores and memory, and decides when to sample them.

Between two changes, such as the end of a phase, progress and memory are linear in time. The simulator can
therefore jump from one change to the next.
"""

import math
from collections.abc import Sequence

from aos_operator.simulator.profile import Phase
from aos_operator.stream.policies.adaptive.cpu import ramp_seconds
from aos_operator.stream.terms import SAMPLE_PERIOD

_EPSILON = 1e-9


class Job:
    """A running task's progress through its profile's phases."""

    def __init__(self, phases: Sequence[Phase], max_cores: float) -> None:
        self._phases = iter(phases)
        self.work_left = sum(it.seconds for it in phases)  # seconds, at full speed
        self._max_cores = max_cores
        self.is_paused = self.has_ended = False
        self.memory = self.seconds_run = self.cpu_seconds = self._cores = 0.0
        self.speed = 1.0  # 1 with all the cores that its phase wants, and less with fewer
        self._begin_phase()

    @property
    def growth(self) -> float:
        """The rate at which its memory grows, in bytes per second."""
        return self._slope * self.speed

    @property
    def seconds_to_change(self) -> float:
        return self._phase_seconds_left / self.speed if self.speed else math.inf

    def allocate(self, cores: float) -> float:
        """Offers the job some cores, sets its speed, and returns how many it uses."""
        taken = 0.0 if self.is_paused else min(cores, self.wanted_cores, self._max_cores)
        self.speed = 0.0 if self.is_paused else taken / self.wanted_cores if self.wanted_cores else 1.0
        self._cores = taken
        return taken

    def run_for(self, seconds: float) -> None:
        self._phase_seconds_left -= seconds * self.speed
        self.work_left -= seconds * self.speed
        self.cpu_seconds += seconds * self._cores
        self.memory += seconds * self.growth
        self.seconds_run += 0.0 if self.is_paused else seconds

    def advance_phase(self) -> bool:
        """Starts the next phase if the current one is over, and returns whether it was."""
        is_over = self._phase_seconds_left <= _EPSILON and not self.is_paused
        if is_over:
            self._begin_phase()
        return is_over

    def _begin_phase(self) -> None:
        phase = next(self._phases, None)
        self.has_ended = phase is None
        self._phase_seconds_left, self.wanted_cores, target = phase or Phase(math.inf)
        self.memory = min(self.memory, target) if self._phase_seconds_left > 0 else target
        self._slope = (
            (target - self.memory) / self._phase_seconds_left if self._phase_seconds_left > 0 else 0.0
        )


class Machine:
    """The running jobs, by task id, and the CPU time that they have used."""

    def __init__(self, cores: float) -> None:
        self._cores = cores
        self._in_use = 0.0
        self.jobs: dict[str, Job] = {}
        self.cpu_seconds = 0.0

    @property
    def memory(self) -> float:
        return sum([job.memory for job in self.jobs.values()])

    @property
    def growth(self) -> float:
        return sum([job.growth for job in self.jobs.values()])

    def share_cores(self) -> None:
        """Gives the jobs equal shares of the cores. What one does not need goes to the others."""
        self._in_use, count = 0.0, len(self.jobs)
        for job in sorted(self.jobs.values(), key=lambda it: 0 if it.is_paused else it.wanted_cores):
            self._in_use += job.allocate((self._cores - self._in_use) / count)
            count -= 1

    def seconds_to_change(self) -> float:
        return min([job.seconds_to_change for job in self.jobs.values()], default=math.inf)

    def run_for(self, seconds: float) -> None:
        self.cpu_seconds += seconds * self._in_use
        for job in self.jobs.values():
            job.run_for(seconds)


# A new sample is taken before memory has grown by this share of the machine.
_GROWTH_PER_SAMPLE = 0.02
_SAMPLES_PER_RAMP = 8


class SampleSchedule:
    """Chooses when to take samples, taking far fewer than a real proctor.

    A policy that uses samples gets them only on the real sampling grid, and densely after a change. For
    other policies a sample is taken at each change, which describes the linear stretches exactly.
    """

    def __init__(
        self, machine_bytes: int, time_limit: float, *, policy_uses_samples: bool, is_custom: bool
    ) -> None:
        self._bytes = machine_bytes
        # A Custom policy may act on any sample, so none is skipped while a task waits.
        self._max_gap = 0.0 if is_custom else ramp_seconds(time_limit) / _SAMPLES_PER_RAMP
        self._policy_uses_samples = policy_uses_samples
        self._changed_at = 0.0

    def note_change(self, now: float) -> bool:
        """Records a change in the machine, and returns whether to sample it at once."""
        self._changed_at = now
        return not self._policy_uses_samples

    def next_time(self, now: float, next_change: float, machine: Machine, *, is_waiting: bool) -> float:
        """Returns the time of the next sample. `is_waiting` says whether any task is queued or paused."""
        gap = _GROWTH_PER_SAMPLE * self._bytes / growth if (growth := machine.growth) > 0 else math.inf
        gap = 0.0 if machine.memory > self._bytes else gap
        first = _tick_before(now) + SAMPLE_PERIOD
        if not self._policy_uses_samples:
            return min(next_change, max(first, _tick_before(now + gap)))
        if now - self._changed_at < SAMPLE_PERIOD:
            return first
        if is_waiting:
            gap = min(gap, self._max_gap)
        return max(first, _tick_before(min(now + gap, next_change)))


def _tick_before(time: float) -> float:
    """Rounds a time down to the real sampling grid."""
    return time if math.isinf(time) else math.floor(time / SAMPLE_PERIOD) * SAMPLE_PERIOD
