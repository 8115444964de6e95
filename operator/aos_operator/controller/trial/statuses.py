"""A trial's and its arrivals' status, from its record."""

from statistics import fmean

from aos_operator.api.status import MEASURED_IN_PART, ModelUse, Phase
from aos_operator.api.trial import ArrivalStatus, TaskTotals, TrialStatus
from aos_operator.controller.conditions import Why, conditions_for
from aos_operator.controller.kube.objects import timestamp
from aos_operator.stream.events import Aborted, Finished
from aos_operator.stream.record import TaskRecord, TrialRecord
from aos_operator.stream.terms import Cause, Enforcement, Outcome, TaskPhase
from aos_operator.stream.text import one_line
from aos_operator.stream.waits import what_it_waits_for


def arrival_status(task: TaskRecord, record: TrialRecord) -> ArrivalStatus:
    # A spent budget can put the next try off for days, and nothing of the void one runs or counts.
    if record.awaits_another_try:
        return ArrivalStatus(message="its trial will be tried again")
    return ArrivalStatus(
        phase=task.phase,
        outcome=task.outcome,
        grade=task.grade,
        reward=task.reward,
        passed=None if task.reward is None else task.reward == 1,
        message=one_line(task.message or what_it_waits_for(task, record.header)) or None,
        released_seconds=_to_milliseconds(task.released),
        admitted_seconds=_to_milliseconds(task.admitted),
        started_seconds=_to_milliseconds(task.started),
        finished_seconds=None if task.started is None else _to_milliseconds(task.ended),
    )


def trial_status(record: TrialRecord, hold: Why | None, previous: TrialStatus, now: float) -> TrialStatus:
    phase, why = _phase(record, hold)
    counted = (
        [task.credit for task in record.tasks.values() if task.credit is not None]
        if phase is Phase.SUCCEEDED
        else []
    )
    return TrialStatus(
        phase=phase,
        message=why.message if why else None,
        conditions=conditions_for(phase, why, previous.conditions, 1, timestamp(now)),
        retry=record.header.retry,
        clock_origin=None if record.clock_origin is None else timestamp(record.clock_origin, "milliseconds"),
        node=None
        if record.header.reused
        else next((it.ready.node for it in record.pods.values() if it.ready), None),
        network_policy=Enforcement.worst(pod.ready.network for pod in record.pods.values() if pod.ready),
        agent_version=record.agent_version or None,
        model=_model_use(record),
        tasks=_task_totals(record),
        entries_shown=previous.entries_shown,
        score=round(100 * fmean(counted), 2) if counted else None,
    )


def _task_totals(record: TrialRecord) -> TaskTotals:
    if record.awaits_another_try:
        return TaskTotals(total=len(record.tasks))
    return TaskTotals(
        total=len(record.tasks),
        queued=record.phases[TaskPhase.QUEUED],
        running=record.phases[TaskPhase.RUNNING],
        finished=record.phases[TaskPhase.FINISHED],
    )


def _model_use(record: TrialRecord) -> ModelUse | None:
    if not record.header.model or record.header.reused:
        return None
    return ModelUse.of(record.spend_in_all_tries, record.lost_seconds)


def _phase(record: TrialRecord, hold: Why | None) -> tuple[Phase, Why | None]:
    match record.ending:
        case Finished():
            closed = record.closed
            early = f"; it ended early as {closed.reason}" if closed and closed.reason.is_agents_doing else ""
            lost = [
                it
                for it in record.tasks.values()
                if it.credit is None and it.outcome is not Outcome.CANCELLED
            ]
            if lost:
                message = f"{len(lost)} task(s) are left out, such as {lost[0].id!r}: {lost[0].message}"
                return Phase.SUCCEEDED, Why(MEASURED_IN_PART, one_line(message + early))
            return Phase.SUCCEEDED, Why("Measured", f"every task has its result{early}")
        case Aborted(final=True) as abort:
            phase = Phase.CANCELLED if abort.reason == Cause.CANCELLED else Phase.FAILED
            return phase, Why(abort.reason, abort.message)
        case Aborted() as abort:
            return Phase.PENDING, Why(abort.reason, f"will be tried again: {abort.message}")
    return Phase.PENDING if record.clock_origin is None else Phase.RUNNING, hold


def _to_milliseconds(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)
