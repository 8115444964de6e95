"""Which of a stream's losses are due to start-up that ran on its clock, and not to the agent."""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from aos_operator.stream.record import TaskRecord, TrialRecord
from aos_operator.stream.terms import CloseReason


class Unfinished(NamedTuple):
    """A task that was waiting, starting or running at the stream's time limit."""

    since_release: float
    worked: float
    delay: float | None  # by start-up, its own and that of the tasks it waited for; None if never admitted


def start_up_seconds(task: TaskRecord) -> float:
    until = task.ended if task.started is None else task.started
    return 0.0 if task.admitted is None or until is None else max(0.0, until - task.admitted)


def unfinished_tasks(record: TrialRecord) -> dict[str, Unfinished]:
    if record.closed is None or record.closed.reason is not CloseReason.TIME_LIMIT:
        return {}
    limit, delays = record.closed.at, _delays(record.tasks.values())
    return {
        task.id: Unfinished(
            limit - task.released, 0.0 if task.started is None else limit - task.started, delays.get(task.id)
        )
        for task in record.tasks.values()
        if task.released is not None and (task.ended is None or task.ended >= limit)
    }


def lost_to_start_up(unfinished: Mapping[str, Unfinished], seconds_alone: Mapping[str, float]) -> set[str]:
    """The tasks that would have had as long as they took alone, had every sandbox been ready in time.

    Each task that was admitted gets its delay back. What it does not need goes to the oldest waiting task.
    """
    lost: set[str] = set()
    spare: list[float] = []  # a heap of negated seconds, one for each slot
    known = {task: it for task, it in unfinished.items() if task in seconds_alone}
    for task, it in known.items():
        # A task that had the time it needs and was still cut off lost nothing to start-up.
        if it.delay is not None and 0 < (missing := seconds_alone[task] - it.worked) <= it.delay:
            lost.add(task)
            heapq.heappush(spare, missing - it.delay)
    waiting = (task for task, it in known.items() if it.delay is None)
    for task in sorted(waiting, key=lambda it: -known[it].since_release):
        if (
            spare
            and (left := min(-heapq.heappop(spare), known[task].since_release) - seconds_alone[task]) >= 0
        ):
            lost.add(task)
            heapq.heappush(spare, -left)
    return lost


def _delays(tasks: Iterable[TaskRecord]) -> dict[str, float]:
    """A task that waited inherits the delay of the last task to end before its admission."""
    admitted = sorted((it for it in tasks if it.admitted is not None), key=lambda it: it.admitted or 0.0)
    ends = sorted((it.ended, it.id) for it in admitted if it.ended is not None)
    delays: dict[str, float] = {}
    for task in admitted:
        at = task.admitted or 0.0
        place = bisect_right(ends, at, key=lambda it: it[0])
        inherited = delays.get(ends[place - 1][1], 0.0) if place else 0.0
        delays[task.id] = start_up_seconds(task) + min(inherited, at - (task.released or 0.0))
    return delays
