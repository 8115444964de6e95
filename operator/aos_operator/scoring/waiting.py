"""How busy the machine was while tasks waited."""

import math
from itertools import accumulate

from aos_operator.stream.record import TrialRecord


def utilisation_while_waiting(record: TrialRecord, start: int = 0, stop: int | None = None) -> list[float]:
    """CPU use over the machine's size, for each whole second at whose middle a task awaited admission."""
    if not record.is_measured:
        return []
    end = int(record.closed.at if record.closed else record.latest)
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
