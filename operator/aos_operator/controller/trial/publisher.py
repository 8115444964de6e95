"""Derives the status of a trial and of its TaskArrivals from the journal, and writes it.

The journal is committed first, so that status is never ahead of the store.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from operator import attrgetter
from statistics import fmean

from aos_operator.api.status import MEASURED_IN_PART, ModelUse, Phase
from aos_operator.api.trial import ArrivalStatus, TaskTotals, TrialStatus
from aos_operator.controller.conditions import Reason, conditions_for
from aos_operator.controller.kube.objects import ARRIVALS, Key, timestamp
from aos_operator.controller.manifests import arrival_manifest, arrival_name
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.stream.events import Aborted, Finished
from aos_operator.stream.record import TrialRecord, describe_wait
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import Cause, Enforcement, Outcome, TaskPhase
from aos_operator.stream.text import one_line


def arrival_status(task: TaskRecord, record: TrialRecord, weight: int = 1) -> ArrivalStatus:
    # Nothing of an invalid try runs or counts, and a spent budget can put the next try off for days.
    if record.awaits_another_try:
        return ArrivalStatus(message="its trial will be tried again")
    return ArrivalStatus(
        phase=task.phase,
        outcome=task.outcome,
        grade=task.grade,
        reward=task.reward if weight else None,
        passed=None if task.reward is None or record.is_replay else task.reward == 1,
        message=one_line(task.message or describe_wait(task, record.header)) or None,
        released_seconds=_to_milliseconds(task.released),
        admitted_seconds=_to_milliseconds(task.admitted),
        started_seconds=_to_milliseconds(task.started),
        finished_seconds=None if task.started is None else _to_milliseconds(task.ended),
    )


def trial_status(
    record: TrialRecord,
    wait_reason: Reason | None,
    previous: TrialStatus,
    now: float,
    weight: Callable[[str], int] = lambda _: 1,
) -> TrialStatus:
    """`weight` gives a task's weight in the score."""
    phase, reason = _phase(record, wait_reason)
    tasks = record.tasks.values() if phase is Phase.SUCCEEDED else ()
    by_task = {it.id: it.credit for it in tasks if it.credit is not None and weight(it.id)}
    return TrialStatus(
        phase=phase,
        message=reason.message if reason else None,
        conditions=conditions_for(phase, reason, previous.conditions, 1, timestamp(now)),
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
        score=round(100 * fmean(list(by_task.values()), list(map(weight, by_task))), 2) if by_task else None,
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
    return ModelUse.from_spend(record.spend_in_all_tries, record.lost_seconds)


def _phase(record: TrialRecord, wait_reason: Reason | None) -> tuple[Phase, Reason | None]:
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
                message = f"{len(lost)} task(s) are excluded, such as {lost[0].id!r}: {lost[0].message}"
                return Phase.SUCCEEDED, Reason(MEASURED_IN_PART, one_line(message + early))
            return Phase.SUCCEEDED, Reason("Measured", f"every task has its result{early}")
        case Aborted(final=True) as abort:
            phase = Phase.CANCELLED if abort.reason == Cause.CANCELLED else Phase.FAILED
            return phase, Reason(abort.reason, abort.message)
        case Aborted() as abort:
            return Phase.PENDING, Reason(abort.reason, f"will be tried again: {abort.message}")
    return Phase.PENDING if record.clock_origin is None else Phase.RUNNING, wait_reason


def _to_milliseconds(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)


# Changes this close together become one write.
_DEBOUNCE_SECONDS = 0.1
# With no change of phase, the journal is stored and the trial's totals are written at this interval. It grows
# with the number of trials that run at once.
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS, _INTERVAL_SECONDS_PER_TRIAL = 2.0, 30.0, 0.1
_WRITES_AT_ONCE = 8

_headline = attrgetter("phase", "message", "retry")


class Publisher:
    def __init__(self, trial: Trial, journal: TrialJournal) -> None:
        self._trial = trial
        self._kube = trial.services.kube
        self._journal = journal
        self._published: dict[str, ArrivalStatus] = {}  # the status that this publisher last wrote, by task
        self._unpublished: dict[str, None] = {}
        self._status_written_at = time.monotonic()

    async def keep_current(self) -> None:
        while True:
            if not await self.publish():
                await self._journal.changed.wait(_MIN_INTERVAL_SECONDS)
            await asyncio.sleep(_DEBOUNCE_SECONDS)

    async def publish(self) -> bool:
        """Writes whatever status is due. Returns whether there was any."""
        # Wait for any write whose caller was cancelled, or it could land after this one and overwrite it.
        async with self._trial.status_lock:
            record, entries, before = self._journal.record, self._journal.entries, self._trial.status()
        self._unpublished |= dict.fromkeys(self._journal.pop_changed_tasks())
        if record.awaits_another_try:
            self._unpublished = dict.fromkeys(record.tasks)
        arrivals = {
            task: arrival_status(record.tasks[task], record, self._weight(task)) for task in self._unpublished
        }
        status = trial_status(
            record, next(iter(self._journal.wait_reasons.values()), None), before, time.time(), self._weight
        )
        headline_changed = _headline(status) != _headline(before)
        is_due = headline_changed or time.monotonic() - self._status_written_at >= self._interval()
        if not (arrivals or is_due):
            return False

        await self._journal.commit()
        if self._trial.has_arrivals:
            await self._write_arrivals(arrivals)
        self._unpublished.clear()
        if is_due:
            self._status_written_at = time.monotonic()
            # The trial is written last, because a final phase tells the run that nothing is left to do.
            if headline_changed or (status != before and status.phase is not Phase.PENDING):
                shown = status.model_copy(update={"entries_shown": entries})
                await self._write_shielded(partial(self._trial.write_status, shown.to_merge_patch()))
        return True

    def _weight(self, task: str) -> int:
        """A replay's score is the mean over turns."""
        recording = self._trial.plan.tasks[task].recording if self._trial.plan.is_replay else None
        return recording.scored_turns if recording else 1

    def _interval(self) -> float:
        return min(
            max(
                _MIN_INTERVAL_SECONDS,
                _INTERVAL_SECONDS_PER_TRIAL * self._trial.state.decisions.trials_at_once,
            ),
            _MAX_INTERVAL_SECONDS,
        )

    async def _write_shielded(self, write: Callable[[], Awaitable[None]]) -> None:
        """Runs a write under the trial's status lock, and completes it even if the caller is cancelled."""

        async def locked() -> None:
            async with self._trial.status_lock:
                await write()

        await asyncio.shield(locked())

    async def _write_arrivals(self, statuses: Mapping[str, ArrivalStatus]) -> None:
        async def write_all(tasks: list[str]) -> None:
            async with asyncio.TaskGroup() as writes:
                for task in tasks:
                    writes.create_task(self._write_arrival(self._journal.record.tasks[task], statuses[task]))

        # Write ends before starts, so that a watcher never sees more tasks running than there were.
        for running in (False, True):
            tasks = (task for task, it in statuses.items() if (it.phase is TaskPhase.RUNNING) == running)
            while batch := list(itertools.islice(tasks, _WRITES_AT_ONCE)):
                await self._write_shielded(partial(write_all, batch))

    async def _write_arrival(self, task: TaskRecord, status: ArrivalStatus) -> None:
        key = Key(self._trial.key.namespace, task.arrival or arrival_name(self._trial.key.name, task.id))
        async with self._trial.services.arrival_writes:
            if task.id not in self._published and (task.arrival or self._journal.is_new):
                await self._create_or_label(task, key)
            if status == self._published.get(task.id):
                return
            written = await self._kube.patch_status(ARRIVALS, key, status.to_merge_patch())
            if task.arrival:
                self._trial.services.caches.user_arrivals.put(written)
            elif written is None:
                # It was deleted, or not created before a restart. The journal is the record, so create it
                # now.
                await self._create_or_label(task, key)
                await self._kube.patch_status(ARRIVALS, key, status.to_merge_patch())
            self._published[task.id] = status

    async def _create_or_label(self, task: TaskRecord, key: Key) -> None:
        """Creates the TaskArrival, or labels one that a user made.

        A user's gets no owner: it stays theirs.
        """
        labels = self._trial.labels(task.id)
        if task.arrival:
            found = await self._kube.patch(ARRIVALS, key, {"metadata": {"labels": labels}})
        else:
            found = await self._kube.create(
                ARRIVALS, arrival_manifest(self._trial.object, labels, task.id, task.due)
            )
        if found:
            self._published[task.id] = ArrivalStatus.model_validate(found["status"])
