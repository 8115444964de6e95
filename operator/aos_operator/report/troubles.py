"""What went wrong in a run, grouped so that a thousand alike make one line."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from aos_operator.report.loading import LoadedRun
from aos_operator.stream.events import Aborted
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Cause, Grade, Outcome

_MEANINGS = {
    Outcome.GAVE_UP: "the agent gave up or failed",
    Outcome.OUT_OF_MEMORY: "ran out of memory",
    Outcome.OUT_OF_DISK: "ran out of disk",
    Outcome.SANDBOX_BROKEN: "the sandbox was left unusable",
    Outcome.BUDGET_EXHAUSTED: "its budget ran out",
    Outcome.TIMED_OUT: "stopped at a time limit",
    Outcome.NEVER_STARTED: "the agent never began",
}


class Trouble(Struct, frozen=True):
    reason: str
    meaning: str
    unit: str  # what is counted: trial or task
    count: int
    trial: str  # one example
    task: str
    message: str


def troubles(run: LoadedRun) -> list[Trouble]:
    """Lost trials first, then the commonest."""
    alike: defaultdict[tuple[str, str], list[Trouble]] = defaultdict(list)
    for trial in run.trials:
        for trouble in _of_trial(trial.record):
            alike[trouble.reason, trouble.meaning].append(trouble)
    merged = [replace(it[0], count=len(it)) for it in alike.values()]
    return sorted(merged, key=lambda it: (it.unit != "trial", -it.count, it.reason))


def _of_trial(record: TrialRecord) -> Iterator[Trouble]:
    name = record.header.trial
    if isinstance(abort := record.ending, Aborted):
        meaning = "lost, and left out of both settings" if abort.final else "spoiled, and to be tried again"
        meaning = "stopped, and left out of both settings" if abort.reason == Cause.CANCELLED else meaning
        yield Trouble(abort.reason, meaning, "trial", 1, name, "", abort.message)
        return
    for task in record.tasks.values():
        if task.grade is Grade.GRADER_ERROR and task.is_excused:
            reason, meaning = task.grade.value, "the grader failed by itself, so the task is left out"
        elif task.grade is Grade.GRADER_ERROR:
            reason, meaning = task.grade.value, "the grader gave no reward, which counts as 0"
        elif task.outcome in (Outcome.INFRASTRUCTURE_ERROR, Outcome.MODEL_ERROR):
            reason, meaning = task.outcome.value, "lost, and left out of both settings"
        elif task.outcome in _MEANINGS and task.reward != 1:
            reason, meaning = task.outcome.value, _MEANINGS[task.outcome]
        elif task.outcome is Outcome.COMPLETED and task.reward is not None and task.reward < 1:
            reason, meaning = "NotPassed", "reported as done, and did not pass"
        else:
            continue
        yield Trouble(reason, meaning, "task", 1, name, task.id, task.message)
