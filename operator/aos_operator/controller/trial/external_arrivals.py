"""Handles TaskArrivals that users create: adds valid ones to the stream, and rejects the others."""

import time
from collections.abc import Callable, Collection
from datetime import datetime

import structlog

from aos_operator.api.problems import did_you_mean
from aos_operator.api.trial import ArrivalSpec, ArrivalStatus
from aos_operator.api.units import parse_duration
from aos_operator.controller.kube.objects import ARRIVALS, Key, Object, key_of
from aos_operator.controller.services import Services
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.validity import check_delay
from aos_operator.stream.events import Ended, Event, Sealed
from aos_operator.stream.queue import never_released
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Grade, Outcome, TaskPhase
from aos_operator.stream.text import one_line

TOO_LATE = "it came after the stream had ended"
_LEFT_OUT = "the preflight left its task out; see the run's status.preflight"
_POLL_SECONDS = 0.5

log = structlog.get_logger(__name__)


async def reject_arrival(services: Services, arrival: Object, reason: str) -> None:
    """Marks an arrival as Cancelled, so that it does not count. One wrong arrival must not end a long run."""
    status = ArrivalStatus(
        phase=TaskPhase.FINISHED,
        outcome=Outcome.CANCELLED,
        grade=Grade.NOT_GRADED,
        message=one_line(f"refused: {reason}"),
    )
    if written := await services.kube.patch_status(
        ARRIVALS, key_of(arrival), status.to_merge_patch(), if_unchanged=arrival
    ):
        services.caches.user_arrivals.put(written)
        log.warning(
            "arrival refused", arrival=key_of(arrival).name, task=arrival["spec"]["task"], reason=reason
        )
        await services.kube.emit_event(arrival, "Refused", reason, warning=True)


async def schedule_arrivals(trial: Trial, journal: TrialJournal, add_event: Callable[[Event], None]) -> None:
    """Schedules each arrival as it appears, for as long as the trial runs."""
    cache, record = trial.services.caches.user_arrivals, journal.record
    run, allowed = Key(trial.key.namespace, trial.spec.run), set(trial.plan.trial_tasks(trial.spec))
    while True:
        rejections, latest_due = [], 0.0
        accepted = {(task.arrival, task.id) for task in record.tasks.values()}
        new = [it for it in cache.of_run(run) if (key_of(it).name, it["spec"]["task"]) not in accepted]
        for arrival in sorted(new, key=_sort_key):
            spec, is_not_rejected = ArrivalSpec.model_validate(arrival["spec"]), _is_not_rejected(arrival)
            # A retry releases an overdue arrival when the first try did, instead of releasing all of them at
            # once.
            due = max(parse_duration(spec.after), _created_at(arrival, record.header.earlier.clock_origin))
            now = record.clock_at(time.time())
            is_left_out = spec.task in trial.plan.left_out
            reason = _LEFT_OUT if is_left_out else _rejection_reason(spec.task, allowed, record)
            if reason in (None, TOO_LATE) and is_not_rejected:
                _check_noticed_in_time(arrival, due, now, record)
            if reason is None:
                add_event(trial.scheduled(spec.task, due, at=now, arrival=key_of(arrival).name))
            elif is_not_rejected:
                rejections.append((arrival, reason))
            latest_due = max(latest_due, due)
            # Even a rejected last arrival seals the stream, which would otherwise idle until its time limit.
            if spec.last and not record.sealed and _is_open(record):
                add_event(Sealed(at=now, last_due=latest_due))
        for arrival, reason in rejections:
            await reject_arrival(trial.services, arrival, reason)
        # Poll after writing rejections, since a change may have been missed meanwhile.
        await cache.changes(run, _POLL_SECONDS if rejections else None)


async def end_remaining_arrivals(journal: TrialJournal) -> None:
    """Ends the tasks that had not run when the stream closed.

    If the agent caused the close, this waits for the arrivals still to come, so that it cannot shed them.
    """
    record = journal.record
    closed, limit = record.closed, record.header.time_limit
    assert closed is not None
    deadline = (record.clock_origin or 0.0) + limit
    while _is_open(record) and not record.sealed and time.time() < deadline:
        await journal.changed.wait(deadline - time.time())
    last_due = record.sealed.last_due if record.sealed else None
    for task in [task for task in record.tasks.values() if task.ended is None]:
        if _is_open(record):
            journal.add(never_released(task.id, task.due, closed.at, closed.reason, last_due, limit))
        else:
            # It was on its way to the proctor when the stream closed.
            journal.add(Ended(at=closed.at, task=task.id, outcome=Outcome.CANCELLED, message=TOO_LATE))


def _is_open(record: TrialRecord) -> bool:
    """Whether arrivals still count. They do after a close that the agent caused, and then score 0."""
    return record.closed is None or record.closed.reason.is_agents_doing


def _is_not_rejected(arrival: Object) -> bool:
    return bool(arrival["status"].get("outcome") != Outcome.CANCELLED)


def _created_at(arrival: Object, clock_origin: float | None) -> float:
    """Returns when the arrival was created, on the trial's clock. 0 if that was before the clock started."""
    created = datetime.fromisoformat(arrival["metadata"]["creationTimestamp"]).timestamp()
    return max(0.0, round(created - clock_origin, 3)) if clock_origin else 0.0


def _check_noticed_in_time(arrival: Object, due: float, now: float, record: TrialRecord) -> None:
    until = min(now, record.closed.at if record.closed else record.header.time_limit)
    delay = until - max(due, _created_at(arrival, record.clock_origin))
    check_delay(key_of(arrival).name, delay, record.header.time_limit)


def _sort_key(arrival: Object) -> tuple[float, bool, str]:
    spec = arrival["spec"]
    return parse_duration(spec["after"]), spec["last"], key_of(arrival).name


def _rejection_reason(task: str, allowed: Collection[str], record: TrialRecord) -> str | None:
    if task not in allowed:
        return f"the workload has no task {task!r}{did_you_mean(task, allowed)}"
    if earlier := record.tasks.get(task):
        return f"task {task!r} already arrived as {earlier.arrival}"
    return None if _is_open(record) else TOO_LATE
