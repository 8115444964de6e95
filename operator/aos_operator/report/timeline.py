"""A trial's use of its machine over time, in few enough points to draw."""

import math

import numpy as np
from msgspec import Struct

from aos_operator.scoring.replay import Replay

FEWEST_POINTS, MOST_POINTS = 8, 600


class Timeline(Struct, frozen=True):
    step: int  # seconds to a point
    cpu: list[int]  # percent of the machine: the mean of each step
    memory: list[int]  # and the peak


def timeline(replayed: Replay, points: int) -> Timeline:
    record, size = replayed.record, replayed.record.header.machine.size
    seconds = min(math.ceil(record.working_seconds), len(record.usage.cpu_by_second))
    if not (seconds and record.is_measured):
        return Timeline(1, [], [])
    step = math.ceil(seconds / min(max(points, FEWEST_POINTS), MOST_POINTS))
    starts = np.arange(0, seconds, step)
    cpu = np.add.reduceat(record.usage.cpu_by_second[:seconds], starts) / np.minimum(seconds - starts, step)
    memory = np.maximum.reduceat(replayed.memory_by_second[:seconds], starts)
    shares = (cpu / size.cores, memory / size.memory_bytes)
    return Timeline(step, *(np.rint(100 * it).astype(int).tolist() for it in shares))
