"""Shows a trial's journal as status. It stores first, so status is never ahead of the store."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from operator import attrgetter
from statistics import fmean

from aos_operator.api.status import MEASURED_IN_PART, ModelUse, Phase
from aos_operator.api.trial import ArrivalStatus, TaskTotals, TrialStatus
from aos_operator.controller.conditions import Why, conditions_for
from aos_operator.controller.kube.objects import ARRIVALS, TRIALS, Key, timestamp
from aos_operator.controller.manifests import arrival_manifest, arrival_name
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.stream.events import Aborted, Finished
from aos_operator.stream.record import TaskRecord, TrialRecord, describe_wait
from aos_operator.stream.terms import Cause, Enforcement, Outcome, TaskPhase
from aos_operator.stream.text import one_line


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
        message=one_line(task.message or describe_wait(task, record.header)) or None,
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
    return ModelUse.from_spend(record.spend_in_all_tries, record.lost_seconds)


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


# Changes this close together become one write.
_MERGE_SECONDS = 0.1
# Samples and turns are stored, and totals shown, at longer gaps the more trials a run has at once.
_SHORTEST_GAP, _LONGEST_GAP, _GAP_FOR_EACH_TRIAL = 2.0, 30.0, 0.1
_WRITES_AT_ONCE = 8

_headline = attrgetter("phase", "message", "retry")


class Publisher:
    def __init__(self, trial: Trial, journal: TrialJournal) -> None:
        self._trial = trial
        self._kube = trial.services.kube
        self._journal = journal
        self._shown: dict[str, ArrivalStatus] = {}  # by task, as far as this publisher has written them
        self._unshown: dict[str, None] = {}
        self._totalled_at = time.monotonic()

    async def keep_current(self) -> None:
        while True:
            if not await self.publish():
                await self._journal.changed.wait(_SHORTEST_GAP)
            await asyncio.sleep(_MERGE_SECONDS)

    async def publish(self) -> bool:
        """Whether there was anything to write."""
        # A write that its caller gave up on has to land first, or it could land over this one.
        async with self._trial.writing:
            record, entries, before = self._journal.record, self._journal.entries, self._trial.status()
        self._unshown |= dict.fromkeys(self._journal.take_changed_tasks())
        if record.awaits_another_try:
            self._unshown = dict.fromkeys(record.tasks)
        arrivals = {task: arrival_status(record.tasks[task], record) for task in self._unshown}
        status = trial_status(record, next(iter(self._journal.holds.values()), None), before, time.time())
        has_news = _headline(status) != _headline(before)
        is_due = has_news or time.monotonic() - self._totalled_at >= self._gap()
        if not (arrivals or is_due):
            return False

        await self._journal.commit()
        await self._write_arrivals(arrivals)
        self._unshown.clear()
        if is_due:
            self._totalled_at = time.monotonic()
            # Last, because a final phase tells the run that nothing here is left to do.
            if has_news or (status != before and status.phase is not Phase.PENDING):
                shown = status.model_copy(update={"entries_shown": entries})
                await self._to_the_end(partial(self._write_trial, shown))
        return True

    def _gap(self) -> float:
        return min(
            max(_SHORTEST_GAP, _GAP_FOR_EACH_TRIAL * self._trial.state.decisions.trials_at_once), _LONGEST_GAP
        )

    async def _to_the_end(self, write: Callable[[], Awaitable[None]]) -> None:
        async def alone() -> None:
            async with self._trial.writing:
                await write()

        await asyncio.shield(alone())

    async def _write_trial(self, status: TrialStatus) -> None:
        written = await self._kube.patch_status(TRIALS, self._trial.key, status.to_merge_patch())
        self._trial.services.caches.trials.put(written)

    async def _write_arrivals(self, statuses: Mapping[str, ArrivalStatus]) -> None:
        async def write_all(tasks: list[str]) -> None:
            async with asyncio.TaskGroup() as writes:
                for task in tasks:
                    writes.create_task(self._write(self._journal.record.tasks[task], statuses[task]))

        # Ends before starts, so that a watcher never sees more tasks running than there were.
        for running in (False, True):
            tasks = (task for task, it in statuses.items() if (it.phase is TaskPhase.RUNNING) == running)
            while batch := list(itertools.islice(tasks, _WRITES_AT_ONCE)):
                await self._to_the_end(partial(write_all, batch))

    async def _write(self, task: TaskRecord, status: ArrivalStatus) -> None:
        key = Key(self._trial.key.namespace, task.arrival or arrival_name(self._trial.key.name, task.id))
        async with self._trial.services.arrival_writes:
            if task.id not in self._shown and (task.arrival or self._journal.is_first_sight):
                await self._enrol(task, key)
            if status == self._shown.get(task.id):
                return
            written = await self._kube.patch_status(ARRIVALS, key, status.to_merge_patch())
            if task.arrival:
                self._trial.services.caches.user_arrivals.put(written)
            elif written is None:
                # It was deleted, or not made before a restart. The journal is the record, so it is made now.
                await self._enrol(task, key)
                await self._kube.patch_status(ARRIVALS, key, status.to_merge_patch())
            self._shown[task.id] = status

    async def _enrol(self, task: TaskRecord, key: Key) -> None:
        """Creates the arrival, or labels a user's. A user's is not owned: it stays theirs to delete."""
        labels = self._trial.labels(task.id)
        if task.arrival:
            found = await self._kube.patch(ARRIVALS, key, {"metadata": {"labels": labels}})
        else:
            found = await self._kube.create(
                ARRIVALS, arrival_manifest(self._trial.object, labels, task.id, task.due)
            )
        if found:
            self._shown[task.id] = ArrivalStatus.model_validate(found["status"])
