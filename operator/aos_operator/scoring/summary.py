"""What scoring needs from one finished trial, small enough to keep for a whole run."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from aos_operator.scoring.start_up import Unfinished, start_up_seconds, unfinished_tasks
from aos_operator.scoring.waiting import Concurrency, concurrency, utilisation_while_waiting
from aos_operator.stream.record import TaskRecord, TrialRecord
from aos_operator.stream.terms import CloseReason, Grade, Outcome, Setting


class TaskResult(NamedTuple):
    credit: float | None  # None if infrastructure spoiled it
    outcome: Outcome = Outcome.COMPLETED
    grader_error: bool = False
    started: bool = True
    reported: Outcome | None = Outcome.COMPLETED  # Completed or GaveUp; None if the agent did not stop itself
    wait: float | None = None  # seconds from its release until the agent began
    duration: float | None = None  # and from then until it ended, however it did
    trial_seconds: float = 0.0  # of the whole trial that it was in
    is_out_of_budget: bool = False  # a budget stopped it, or kept it from starting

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
    # Seconds in which tasks waited, by CPU use in tenths of a percent. Medians pool exactly from this.
    waiting_seconds: Counter[int] = field(default_factory=Counter)
    idle_core_seconds: float | None = None
    concurrency: Concurrency | None = None
    start_up_seconds: float = 0.0
    unfinished: Mapping[str, Unfinished] = field(default_factory=dict)

    @property
    def counts(self) -> bool:
        return any(result.credit is not None for result in self.tasks.values())


def summarise(record: TrialRecord) -> TrialSummary:
    header, seconds = record.header, record.working_seconds
    is_stream = header.setting is Setting.STREAM
    used = utilisation_while_waiting(record) if is_stream else []
    return TrialSummary(
        setting=header.setting,
        attempt=header.attempt,
        workload=header.workload,
        policy=header.policy.name if header.policy else "",
        tasks={
            task.id: _result(task, record)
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


def _result(task: TaskRecord, record: TrialRecord) -> TaskResult:
    closed_by_budget = record.closed is not None and record.closed.reason is CloseReason.BUDGET_EXHAUSTED
    return TaskResult(
        credit=task.credit,
        outcome=task.outcome or Outcome.NEVER_STARTED,
        grader_error=task.grade is Grade.GRADER_ERROR,
        started=task.started is not None,
        reported=task.reported,
        wait=_between(task.released, task.started),
        duration=_between(task.started, task.ended),
        trial_seconds=record.working_seconds,
        is_out_of_budget=task.outcome is Outcome.BUDGET_EXHAUSTED
        or (closed_by_budget and task.started is None),
    )


def _between(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else max(0.0, end - start)
