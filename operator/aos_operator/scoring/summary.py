"""What scoring needs from one finished trial, small enough to keep for a whole run."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from aos_operator.scoring.waiting import utilisation_while_waiting
from aos_operator.stream.record import TaskRecord, TrialRecord
from aos_operator.stream.terms import Grade, Outcome, Setting


class TaskResult(NamedTuple):
    credit: float | None  # None if infrastructure spoiled it
    started: bool = True
    grader_error: bool = False


@dataclass(frozen=True)
class TrialSummary:
    setting: Setting
    attempt: int
    workload: str
    policy: str
    tasks: Mapping[str, TaskResult]
    # Seconds in which tasks waited, by CPU use in tenths of a percent. Medians pool exactly from this.
    waiting_seconds: Counter[int]


def summarise(record: TrialRecord) -> TrialSummary:
    header = record.header
    tasks = {
        task.id: _result(task) for task in record.tasks.values() if task.outcome is not Outcome.CANCELLED
    }
    counts = any(result.credit is not None for result in tasks.values())
    return TrialSummary(
        setting=header.setting,
        attempt=header.attempt,
        workload=header.workload,
        policy=header.policy.name if header.policy else "",
        tasks=tasks,
        waiting_seconds=Counter(round(1000 * used) for used in utilisation_while_waiting(record) if counts),
    )


def _result(task: TaskRecord) -> TaskResult:
    grader_error = task.grade is Grade.GRADER_ERROR
    return TaskResult(0.0 if grader_error else task.reward, task.started is not None, grader_error)
