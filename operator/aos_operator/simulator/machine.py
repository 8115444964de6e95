"""Tasks that share cores and memory. Between two changes, everything moves in a straight line."""

import math
from collections.abc import Sequence

from aos_operator.simulator.profile import Phase
from aos_operator.stream.policies.adaptive.measured import ramp_seconds
from aos_operator.stream.terms import SAMPLE_PERIOD

_DONE = 1e-9


class Job:
    """One task's way through its phases."""

    def __init__(self, phases: Sequence[Phase], most_cores: float) -> None:
        self._phases = iter(phases)
        self.work_left = sum(it.seconds for it in phases)  # in seconds alone
        self._most_cores = most_cores
        self.is_paused = self.has_ended = False
        self.memory = self.seconds_run = 0.0
        self.speed = 1.0  # of its phase, against having all the cores that it wants
        self._begin_phase()

    @property
    def growth(self) -> float:
        """Bytes a second."""
        return self._slope * self.speed

    @property
    def seconds_to_change(self) -> float:
        return self._left / self.speed if self.speed else math.inf

    def give(self, cores: float) -> float:
        """Returns how many of them it takes."""
        taken = 0.0 if self.is_paused else min(cores, self.wants, self._most_cores)
        self.speed = 0.0 if self.is_paused else taken / self.wants if self.wants else 1.0
        return taken

    def work(self, seconds: float) -> None:
        self._left -= seconds * self.speed
        self.work_left -= seconds * self.speed
        self.memory += seconds * self.growth
        self.seconds_run += 0.0 if self.is_paused else seconds

    def move_on(self) -> bool:
        """Whether its phase was over."""
        is_over = self._left <= _DONE and not self.is_paused
        if is_over:
            self._begin_phase()
        return is_over

    def _begin_phase(self) -> None:
        phase = next(self._phases, None)
        self.has_ended = phase is None
        self._left, self.wants, target = phase or Phase(math.inf)
        self.memory = min(self.memory, target) if self._left > 0 else target
        self._slope = (target - self.memory) / self._left if self._left > 0 else 0.0


class Machine:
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

    def share_out(self) -> None:
        """Equal shares, and what one does not want goes to the others."""
        self._in_use, count = 0.0, len(self.jobs)
        for job in sorted(self.jobs.values(), key=lambda it: 0 if it.is_paused else it.wants):
            self._in_use += job.give((self._cores - self._in_use) / count)
            count -= 1

    def seconds_to_change(self) -> float:
        return min([job.seconds_to_change for job in self.jobs.values()], default=math.inf)

    def work(self, seconds: float) -> None:
        self.cpu_seconds += seconds * self._in_use
        for job in self.jobs.values():
            job.work(seconds)


# Memory is read again before it has grown by this share of the machine.
_GROWTH = 0.02
_READINGS_IN_A_RAMP = 8


class SampleSchedule:
    """A policy that watches gets them only at the times when a real one would, and densely after a change.

    For any other they are taken at each change, which describes the straight lines between exactly.
    """

    def __init__(self, machine_bytes: int, time_limit: float, *, is_watched: bool) -> None:
        self._bytes = machine_bytes
        self._longest_gap = ramp_seconds(time_limit) / _READINGS_IN_A_RAMP
        self._is_watched = is_watched
        self._changed_at = 0.0

    def changed(self, now: float) -> bool:
        """Whether to read it at once."""
        self._changed_at = now
        return not self._is_watched

    def next_time(self, now: float, next_change: float, machine: Machine, *, is_waiting: bool) -> float:
        gap = _GROWTH * self._bytes / growth if (growth := machine.growth) > 0 else math.inf
        gap = 0.0 if machine.memory > self._bytes else gap
        first = _tick_before(now) + SAMPLE_PERIOD
        if not self._is_watched:
            return min(next_change, max(first, _tick_before(now + gap)))
        if now - self._changed_at < SAMPLE_PERIOD:
            return first
        if is_waiting:
            gap = min(gap, self._longest_gap)
        return max(first, _tick_before(min(now + gap, next_change)))


def _tick_before(time: float) -> float:
    return time if math.isinf(time) else math.floor(time / SAMPLE_PERIOD) * SAMPLE_PERIOD
