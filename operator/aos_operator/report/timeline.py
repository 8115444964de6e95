"""A trial's CPU and memory use over time, downsampled for the HTML report's charts."""

import math

import numpy as np
from msgspec import Struct

from aos_operator.scoring.replay import Replay

MIN_POINTS, MAX_POINTS = 8, 600


class Timeline(Struct, frozen=True):
    step: int  # seconds per point
    cpu: list[int]  # the mean of each step, in percent of the machine
    memory: list[int]  # the peak of each step, likewise


def build_timeline(replayed: Replay, points: int) -> Timeline:
    record, size = replayed.record, replayed.record.header.machine.size
    seconds = min(math.ceil(record.working_seconds), len(record.usage.cpu_by_second))
    if not (seconds and record.is_measured):
        return Timeline(1, [], [])
    step = math.ceil(seconds / min(max(points, MIN_POINTS), MAX_POINTS))
    starts = np.arange(0, seconds, step)
    cpu = np.add.reduceat(record.usage.cpu_by_second[:seconds], starts) / np.minimum(seconds - starts, step)
    memory = np.maximum.reduceat(replayed.memory_by_second[:seconds], starts)
    shares = (cpu / size.cores, memory / size.memory_bytes)
    return Timeline(step, *(np.rint(100 * it).astype(int).tolist() for it in shares))
