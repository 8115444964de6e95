"""Shows a trial's journal as status. It stores first, so status is never ahead of the store."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from operator import attrgetter

from aos_operator.api.status import Phase
from aos_operator.api.trial import ArrivalStatus, TrialStatus
from aos_operator.controller.kube.objects import ARRIVALS, TRIALS, Key
from aos_operator.controller.manifests import arrival_manifest, arrival_name
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.statuses import arrival_status, trial_status
from aos_operator.stream.record import TaskRecord
from aos_operator.stream.terms import TaskPhase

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
