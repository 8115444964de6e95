"""Computes how many tasks were waiting and running over time, and how busy the machine was meanwhile."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

from aos_operator.stream.record import TrialRecord


class Concurrency(NamedTuple):
    mean: float
    peak: int


def utilisation_while_waiting(record: TrialRecord, start: int = 0, stop: int | None = None) -> list[float]:
    """Returns CPU use, from 0 to 1, for each whole second in which a task awaited admission.

    A second counts if a task was waiting at its midpoint. `start` and `stop` select a range of seconds.
    A replay's conversations wait for a slot and not for the client's cores, so it has no such seconds.
    """
    if not record.is_measured or record.is_replay:
        return []
    end = int(record.working_seconds)
    if stop is not None:
        end = min(stop, end)
    if end <= start:
        return []

    def first_second_from(time: float | None) -> int:
        return end if time is None else min(max(math.ceil(time - 0.5), start), end)

    depth_changes = [0] * (end - start + 1)
    for task in record.tasks.values():
        stopped_waiting = task.ended if task.admitted is None else task.admitted
        if task.released is not None:
            depth_changes[first_second_from(task.released) - start] += 1
            depth_changes[first_second_from(stopped_waiting) - start] -= 1

    used = record.usage.cpu_by_second
    cores = record.header.machine.size.cores
    return [
        min(1.0, used[second] / cores) if second < len(used) else 0.0
        for second, depth in zip(range(start, end), accumulate(depth_changes), strict=False)
        if depth > 0
    ]


def idle_core_seconds(record: TrialRecord, start: int = 0, stop: int | None = None) -> float:
    idle_shares = (1 - used for used in utilisation_while_waiting(record, start, stop))
    return record.header.machine.size.cores * sum(idle_shares)


def running_levels(record: TrialRecord) -> list[tuple[float, int]]:
    """Returns (time, number of running tasks) for each change in that number."""
    return _levels((it.started, it.ended) for it in record.tasks.values())


def waiting_levels(record: TrialRecord) -> list[tuple[float, int]]:
    """Returns (time, number of released tasks whose agent has not started) for each change."""
    return _levels(
        (it.released, it.ended if it.started is None else it.started) for it in record.tasks.values()
    )


def concurrency(record: TrialRecord) -> Concurrency | None:
    """Returns mean and peak running tasks, from the first start to the last end as in AOS-Bench."""
    if len(levels := running_levels(record)) < 2:
        return None
    busy = sum(level * (end - start) for (start, level), (end, _) in pairwise(levels))
    return Concurrency(busy / (levels[-1][0] - levels[0][0]), max(level for _, level in levels))


def _levels(spans: Iterable[tuple[float | None, float | None]]) -> list[tuple[float, int]]:
    changes: Counter[float] = Counter()
    for start, end in spans:
        if start is not None:
            changes[start] += 1
            if end is not None:
                changes[max(start, end)] -= 1
    times = sorted(time for time, change in changes.items() if change)
    return list(zip(times, accumulate(changes[time] for time in times), strict=True))
