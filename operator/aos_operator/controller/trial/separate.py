"""Separate grading: once the stream is over, a fresh pod for each task that waits with its artifacts."""

import asyncio
from collections.abc import Iterable

import structlog
from msgspec.structs import replace

from aos_operator.controller.kube.objects import PODS, Key
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import PodRole
from aos_operator.controller.trial.pod_session import PodSession
from aos_operator.planning.assignment import begin_grading
from aos_operator.planning.sandboxes import SandboxSpec, grader_sandbox
from aos_operator.protocol.messages import BeginGrading, Offer
from aos_operator.stream.events import Event, Graded, SandboxReady
from aos_operator.stream.record import TaskRecord
from aos_operator.stream.terms import Grade, Outcome
from aos_operator.timing import side_by_side

MOST_AT_ONCE = 8

log = structlog.get_logger(__name__)


async def grade_separately(trial: Trial, journal: TrialJournal) -> None:
    """Together the pods take no more than the trial's machine."""
    waiting = [(number, it) for number, it in enumerate(journal.record.tasks.values()) if it.grade is None]
    if not waiting:
        return
    machine, sizes = trial.plan.machine.size, [grader_sandbox(trial.plan, it.id).size for _, it in waiting]
    fitting = min(
        machine.millicores // max(size.millicores for size in sizes),
        machine.memory_bytes // max(size.memory_bytes for size in sizes),
    )
    at_once = min(fitting, MOST_AT_ONCE, trial.plan.most_sandboxes(trial.spec))
    await side_by_side(waiting, lambda it: _grade(trial, journal, *it), at_once)


async def _grade(trial: Trial, journal: TrialJournal, number: int, task: TaskRecord) -> None:
    """The agent's work is safe in the store, so a fault here repeats the grading and not the trial."""
    for retry in range(trial.plan.spec.retries + 1):
        name = f"{journal.pod_prefix}-g{number}-{retry}"
        try:
            await PodSession(trial, journal, name, _GraderPod(trial, journal, task)).run(
                task=task.id, is_last=trial.spec.task is not None
            )
            return
        except InfrastructureError as error:
            log.warning("grader's pod lost", task=task.id, reason=error.reason, message=str(error))
            message = f"its grader's pod was lost on every try: {error}"
            await trial.services.kube.delete(PODS, Key(trial.key.namespace, name))
        if task.grade is not None:
            return
        if retry < trial.plan.spec.retries:
            await asyncio.sleep(trial.services.settings.retry_pause(retry + 1))
    journal.add(
        Graded(
            at=journal.record.latest,
            task=task.id,
            grade=Grade.NOT_GRADED,
            reward=None,
            message=message,
            outcome=Outcome.INFRASTRUCTURE_ERROR,
        )
    )


class _GraderPod(PodRole):
    def __init__(self, trial: Trial, journal: TrialJournal, task: TaskRecord) -> None:
        self._plan = trial.plan
        self._journal = journal
        self._task = task

    def sandbox(self) -> SandboxSpec:
        return grader_sandbox(self._plan, self._task.id)

    def offer(self, task: TaskRecord) -> Offer:
        return Offer(self._plan.tasks[task.id], kept=task.kept)

    def tasks(self) -> Iterable[TaskRecord]:
        return [self._task]

    def last_due(self) -> None:
        return None

    def begin(self) -> BeginGrading:
        return begin_grading(self._plan, self._journal.record.latest)

    def take(self, event: Event) -> None:
        is_timeless = isinstance(event, SandboxReady)
        self._journal.add(replace(event, at=self._journal.record.latest) if is_timeless else event)
