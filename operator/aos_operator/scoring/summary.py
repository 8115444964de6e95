"""Reduces a finished trial to what scoring needs, small enough to hold in memory for a whole run."""

import heapq
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from aos_operator.scoring.waiting import Concurrency, concurrency, utilisation_while_waiting
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import CloseReason, Grade, Outcome, Setting


class UnfinishedTask(NamedTuple):
    """A task that was waiting, starting or running at the stream's time limit."""

    since_release: float  # seconds from its release to the time limit
    worked: float  # seconds for which its agent ran
    # Seconds lost to start-up, its own and that of the tasks it waited for. None if it was never admitted.
    delay: float | None


def start_up_seconds(task: TaskRecord) -> float:
    """Returns the time from a task's admission until its agent started, or the task ended without one."""
    until = task.ended if task.started is None else task.started
    return 0.0 if task.admitted is None or until is None else max(0.0, until - task.admitted)


def unfinished_tasks(record: TrialRecord) -> dict[str, UnfinishedTask]:
    if record.closed is None or record.closed.reason is not CloseReason.TIME_LIMIT:
        return {}
    limit, delays = record.closed.at, _start_up_delays(record.tasks.values())
    return {
        task.id: UnfinishedTask(
            limit - task.released, 0.0 if task.started is None else limit - task.started, delays.get(task.id)
        )
        for task in record.tasks.values()
        if task.released is not None and (task.ended is None or task.ended >= limit)
    }


def lost_to_start_up(
    unfinished: Mapping[str, UnfinishedTask], seconds_alone: Mapping[str, float]
) -> set[str]:
    """Estimates which unfinished tasks would have finished if start-up had taken no time.

    A task would have finished if it had had as long as it took alone. Each admitted task gets its delay
    back, and passes the seconds that it does not need to the oldest waiting task.
    """
    lost: set[str] = set()
    spare: list[float] = []  # each slot's unused seconds, negated to make a max-heap
    comparable = {task: it for task, it in unfinished.items() if task in seconds_alone}
    for task, it in comparable.items():
        # A task that had the time it needs and was still cut off lost nothing to start-up.
        if it.delay is not None and 0 < (missing := seconds_alone[task] - it.worked) <= it.delay:
            lost.add(task)
            heapq.heappush(spare, missing - it.delay)
    waiting = (task for task, it in comparable.items() if it.delay is None)
    for task in sorted(waiting, key=lambda it: -comparable[it].since_release):
        if (
            spare
            and (left := min(-heapq.heappop(spare), comparable[task].since_release) - seconds_alone[task])
            >= 0
        ):
            lost.add(task)
            heapq.heappush(spare, -left)
    return lost


def _start_up_delays(tasks: Iterable[TaskRecord]) -> dict[str, float]:
    """Returns each admitted task's delay from start-up, in seconds.

    A task that waited also inherits the delay of the last task that ended before its admission.
    """
    admitted = sorted((it for it in tasks if it.admitted is not None), key=lambda it: it.admitted or 0.0)
    ends = sorted((it.ended, it.id) for it in admitted if it.ended is not None)
    delays: dict[str, float] = {}
    for task in admitted:
        at = task.admitted or 0.0
        index = bisect_right(ends, at, key=lambda it: it[0])
        inherited = delays.get(ends[index - 1][1], 0.0) if index else 0.0
        delays[task.id] = start_up_seconds(task) + min(inherited, at - (task.released or 0.0))
    return delays


class TaskResult(NamedTuple):
    """How one task ended in one trial."""

    credit: float | None  # the reward that counts; None if the task was lost to a fault
    outcome: Outcome = Outcome.COMPLETED
    grader_error: bool = False
    started: bool = True
    reported: Outcome | None = Outcome.COMPLETED  # Completed or GaveUp; None if the agent did not stop itself
    wait: float | None = None  # seconds from its release until the agent began
    duration: float | None = None  # seconds from then until the task ended, for any reason
    trial_seconds: float = 0.0  # the duration of its whole trial
    is_out_of_budget: bool = False  # a budget stopped it, or kept it from starting
    is_unconfirmed: bool = False
    is_disputed: bool = False

    @property
    def passed(self) -> bool:
        return self.credit == 1


@dataclass(frozen=True)
class TrialSummary:
    setting: Setting
    attempt: int
    workload: str
    policy: str
    tasks: Mapping[str, TaskResult]
    seconds: float = 0.0  # from the start of its clock until it stopped taking work
    # A histogram of the seconds in which tasks waited, by CPU use in tenths of a percent.
    # Unlike medians, histograms can be added up across trials.
    waiting_seconds: Counter[int] = field(default_factory=Counter)
    idle_core_seconds: float | None = None
    concurrency: Concurrency | None = None
    start_up_seconds: float = 0.0
    unfinished: Mapping[str, UnfinishedTask] = field(default_factory=dict)

    @property
    def has_scored_task(self) -> bool:
        return any(result.credit is not None for result in self.tasks.values())


def summarise(record: TrialRecord) -> TrialSummary:
    header, seconds = record.header, record.working_seconds
    is_stream = header.setting is Setting.STREAM
    closed_by_budget = record.closed is not None and record.closed.reason is CloseReason.BUDGET_EXHAUSTED
    used = utilisation_while_waiting(record) if is_stream else []
    return TrialSummary(
        setting=header.setting,
        attempt=header.attempt,
        workload=header.workload,
        policy=header.policy.name if header.policy else "",
        tasks={
            task.id: _task_result(task, seconds, closed_by_budget=closed_by_budget)
            for task in record.tasks.values()
            if task.outcome is not Outcome.CANCELLED
        },
        seconds=seconds,
        waiting_seconds=Counter([round(1000 * it) for it in used]),
        idle_core_seconds=header.machine.size.cores * (len(used) - sum(used)) if record.is_measured else None,
        concurrency=concurrency(record) if is_stream else None,
        start_up_seconds=sum(map(start_up_seconds, record.tasks.values())),
        unfinished=unfinished_tasks(record) if is_stream else {},
    )


def _task_result(task: TaskRecord, trial_seconds: float, *, closed_by_budget: bool) -> TaskResult:
    return TaskResult(
        credit=task.credit,
        outcome=task.outcome or Outcome.NEVER_STARTED,
        grader_error=task.grade is Grade.GRADER_ERROR,
        started=task.started is not None,
        reported=task.reported,
        wait=_seconds_between(task.released, task.started),
        duration=_seconds_between(task.started, task.ended),
        trial_seconds=trial_seconds,
        is_out_of_budget=task.outcome is Outcome.BUDGET_EXHAUSTED
        or (closed_by_budget and task.started is None),
        is_unconfirmed=task.is_unconfirmed,
        is_disputed=task.is_disputed,
    )


def _seconds_between(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else max(0.0, end - start)
