"""Reads containers' cgroups, and adds the readings up into one of the whole machine."""

import math
import time
from collections.abc import Sequence

from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.wire import ResourceSample
from aos_operator.stream.terms import Size

# No container sees the pod's own counters. The pod can have reached its limit only if their peaks come to
# this share of it, which leaves room for what the pod holds outside them.
_PEAK_SHARE_AT_LIMIT = 0.8


class Gauge:
    """One container's last two readings. After the container is lost, its CPU time and kills still count."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._clock_offset = math.inf  # between the supervisor's monotonic clock and ours
        self._previous = self.latest = ResourceSample(0, 0, 0)  # with `taken_at` on our clock

    @property
    def is_lost(self) -> bool:
        return self._sandbox.lost.done()

    @property
    def memory_bytes(self) -> int:
        return 0 if self.is_lost else self.latest.memory_bytes

    async def read(self) -> None:
        asked_at, reading = time.monotonic(), await self._sandbox.sample()
        # A throttled supervisor may reply long after it has read. Its quickest reply relates the two clocks.
        self._clock_offset = min(self._clock_offset, time.monotonic() - reading.taken_at)
        taken_at = max(asked_at, self.latest.taken_at, reading.taken_at + self._clock_offset)
        self._previous, self.latest = self.latest, reading._replace(taken_at=taken_at)

    def cpu_seconds_at(self, moment: float) -> float:
        return interpolate_cpu(self._previous, self.latest, moment)


def interpolate_cpu(earlier: ResourceSample, later: ResourceSample, moment: float) -> float:
    if moment >= later.taken_at or later.taken_at <= earlier.taken_at:
        return later.cpu_seconds
    share = max(0.0, moment - earlier.taken_at) / (later.taken_at - earlier.taken_at)
    return earlier.cpu_seconds + share * (later.cpu_seconds - earlier.cpu_seconds)


def total_reading(gauges: Sequence[Gauge], moment: float, pod_limits: Size | None) -> ResourceSample:
    """Add up the containers' readings, which were taken at different times, as of `moment`."""
    readings = [it.latest for it in gauges]
    if pod_limits:
        limit = pod_limits.memory_bytes
        peaks = sum(it.peak_bytes for it in readings)
        has_reached_limit = peaks >= _PEAK_SHARE_AT_LIMIT * limit
    else:
        limit = sum(it.limit_bytes for it in readings)
        has_reached_limit = any(it.has_reached_limit for it in readings)
    return ResourceSample(
        cpu_seconds=sum(it.cpu_seconds_at(moment) for it in gauges),
        memory_bytes=sum(it.memory_bytes for it in gauges),
        oom_kills=sum(it.oom_kills for it in readings),
        has_reached_limit=has_reached_limit,
        limit_bytes=limit,
        node_free_bytes=max(readings, key=lambda it: it.taken_at).node_free_bytes,
        taken_at=moment,
    )


def is_node_short_of_memory(reading: ResourceSample) -> bool:
    """Whether the node could not have given the sandbox the rest of its limit."""
    return not reading.has_reached_limit and (
        0 < reading.node_free_bytes < reading.limit_bytes - reading.memory_bytes
    )
