"""Grading that needs new pods, after a trial's agents have stopped.

`grade_separately` grades each ungraded task's stored artifacts in a fresh pod.

`grade_controls` finds out who caused a GraderError, by grading the task's reference solution (the control) in
a fresh sandbox. If that fails too, the grader is broken and the task is excluded. If not, the agent's 0
stands, so an agent gains nothing by crashing a grader. A control also decides a reward that the grader
gave only in the agent's own sandbox: it counts if the reference solution too does worse in a pristine
container.
"""

import asyncio
import dataclasses
import itertools
from collections.abc import Iterable

import structlog
from msgspec.structs import replace

from aos_operator.api.agent import Agent, AgentKind
from aos_operator.api.trial import TrialSpec
from aos_operator.controller.kube.objects import PODS, Key
from aos_operator.controller.metrics.totals import RunTotals
from aos_operator.controller.pods.admission import QUOTA_FULL
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import PodRole
from aos_operator.controller.trial.pod_session import PodSession
from aos_operator.controller.trial.run_state import Controls, Decisions, RunState
from aos_operator.controller.trial.single_pod import SinglePodTrial
from aos_operator.planning.assignment import build_begin_grading
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.sandboxes import SandboxSpec, grader_sandbox
from aos_operator.protocol.messages import BeginGrading, Offer
from aos_operator.stream.events import ControlGraded, Earlier, Event, Graded, LeftOut, SandboxReady
from aos_operator.stream.spend import Spend
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import Cause, Grade, Outcome, PristineGrading, Setting
from aos_operator.timing import first_of, map_concurrently

MAX_CONCURRENT_GRADERS = 8

log = structlog.get_logger(__name__)


async def grade_separately(trial: Trial, journal: TrialJournal) -> None:
    """Grades the tasks that have no grade yet. Their pods together take no more than the trial's machine."""
    waiting = [(number, it) for number, it in enumerate(journal.record.tasks.values()) if it.grade is None]
    if not waiting:
        return
    machine, sizes = (
        trial.plan.machine.size,
        [grader_sandbox(trial.plan, it.id).containers[0].size for _, it in waiting],
    )
    fitting = min(
        machine.millicores // max(size.millicores for size in sizes),
        machine.memory_bytes // max(size.memory_bytes for size in sizes),
    )
    at_once = min(fitting, MAX_CONCURRENT_GRADERS, trial.plan.sizes.max_active_sandboxes(trial.spec))
    await map_concurrently(waiting, lambda it: _grade(trial, journal, *it), at_once)


async def _grade(trial: Trial, journal: TrialJournal, number: int, task: TaskRecord) -> None:
    """Grades one task. The agent's work is in the store, so a fault repeats the grading and not the trial."""
    failures, names = 0, (f"{journal.pod_prefix}-g{number}-{it}" for it in itertools.count())
    while failures <= trial.plan.spec.retries:
        name = next(names)
        try:
            await PodSession(trial, journal, name, _GraderPod(trial, journal, task)).run(
                task=task.id, is_last=trial.spec.task is not None
            )
            return
        except InfrastructureError as error:
            log.warning("grader's pod lost", task=task.id, reason=error.reason, message=str(error))
            message = f"its grader's pod was lost on every try: {error}"
            failures += error.reason != Cause.POD_REPLACED
            await trial.services.kube.delete(PODS, Key(trial.key.namespace, name))
        if task.grade is not None:
            return
        if 0 < failures <= trial.plan.spec.retries:
            await asyncio.sleep(trial.services.settings.retry_delay(failures))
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
        return Offer(self._plan.tasks[task.id], kept=task.artifacts)

    def tasks(self) -> Iterable[TaskRecord]:
        return [self._task]

    def last_due(self) -> None:
        return None

    def begin(self) -> BeginGrading:
        return build_begin_grading(self._plan, self._task.id, self._journal.record.latest)

    def add_event(self, event: Event) -> None:
        has_no_clock = isinstance(event, SandboxReady)
        self._journal.add(replace(event, at=self._journal.record.latest) if has_no_clock else event)


class _ControlJournal(TrialJournal):
    """A control's journal, which stays in memory. Its output is stored under its parent's try."""

    def __init__(self, control: Trial, parent: TrialJournal, number: int, retry: int) -> None:
        super().__init__(control, control.opening_events(retry, Earlier()), stored_bytes=0)
        self.pod_prefix = f"{parent.pod_prefix}-c{number}-{retry}"
        self.folder = f"{parent.folder}/{parent.retry}/controls/{number}"
        self.wait_reasons = parent.wait_reasons

    async def commit(self) -> None:
        return


async def grade_controls(trial: Trial, journal: TrialJournal) -> None:
    waiting = [
        (number, task)
        for number, task in enumerate(journal.record.tasks.values())
        if (task.grade is Grade.GRADER_ERROR or task.is_disputed) and not (task.is_excused or task.control)
        if all(step.solution for step in trial.plan.tasks[task.id].steps)
    ]
    if not waiting:
        return
    await trial.state.await_turn(trial.key.name)

    async def grade(item: tuple[int, TaskRecord]) -> None:
        task = item[1]
        if result := await _grade_control(trial, _control_plan(trial.plan, task), journal, *item):
            journal.add(result)
            if result.failure and task.grade is not Grade.GRADER_ERROR:
                message = f"its reward could not be confirmed, since its control failed: {result.failure}"
                journal.add(LeftOut(at=result.at, task=task.id, reason="ControlFailed", message=message))

    at_once = min(MAX_CONCURRENT_GRADERS, trial.plan.sizes.max_active_sandboxes(trial.spec))
    await first_of(map_concurrently(waiting, grade, at_once), _free_kept_pods_if_needed(trial, journal))


def _control_plan(plan: RunPlan, task: TaskRecord) -> RunPlan:
    grading = plan.spec.grading
    reference = {
        "agent": Agent(kind=AgentKind.REFERENCE),
        "model": None,
        "budget": None,
        "keep_sandbox": None,
        "grading": grading.model_copy(update={"pristine": PristineGrading.ALWAYS})
        if task.is_disputed
        else grading,
    }
    return dataclasses.replace(plan, spec=plan.spec.model_copy(update=reference))


async def _grade_control(
    trial: Trial, plan: RunPlan, parent: TrialJournal, number: int, task: TaskRecord
) -> ControlGraded | None:
    """Runs and grades the reference solution.

    Returns None if the solution itself cannot run to its end here, which says nothing about the grader.
    """
    state = RunState(reschedule=lambda: None)
    state.publish(Controls(), Decisions(working=frozenset([trial.key.name])))
    spec = TrialSpec(run=trial.spec.run, setting=Setting.ISOLATED, attempt=trial.spec.attempt, task=task.id)
    control = dataclasses.replace(
        trial, plan=plan, spec=spec, state=state, totals=RunTotals(), regrades=None, reuses=()
    )
    failure, spend, needs_in_place = "", Spend(), False
    for retry in range(plan.spec.retries + 1):
        journal = _ControlJournal(control, parent, number, retry)
        try:
            await SinglePodTrial(control, journal).run()
            await grade_separately(control, journal)
        except InfrastructureError as error:
            await trial.services.kube.delete(PODS, Key(trial.key.namespace, journal.pod_prefix))
            if error.reason == Cause.INPUT_MISSING:
                return None
            failure = str(error)
            await asyncio.sleep(trial.services.settings.retry_delay(retry + 1))
        else:
            result, spend = journal.record.tasks[task.id], journal.record.judge_spend
            if needs_in_place := result.is_disputed:
                failure = ""
                break
            if result.reward is None and result.outcome not in (
                Outcome.COMPLETED,
                Outcome.INFRASTRUCTURE_ERROR,
            ):
                return None
            # A solution calls no model, so the grader may have failed only for want of a trajectory.
            if result.grade is Grade.GRADER_ERROR and plan.tasks[task.id].needs_trajectory:
                return None
            failure = result.message if result.reward is None else ""
            break
    return ControlGraded(
        at=parent.record.latest,
        task=task.id,
        failure=failure,
        needs_in_place=needs_in_place,
        judge_spend=spend,
    )


async def _free_kept_pods_if_needed(trial: Trial, journal: TrialJournal) -> None:
    """Deletes the pods that keepSandbox kept if a control is waiting for capacity. Never returns."""
    while not any(reason.code in ("Unschedulable", QUOTA_FULL) for reason in journal.wait_reasons.values()):
        await journal.changed.wait(1.0)
    for pod in list(journal.record.pods) if trial.plan.spec.keep_sandbox else ():
        await trial.services.kube.delete(PODS, Key(trial.key.namespace, pod))
    await asyncio.Event().wait()
