"""The journal of a try in progress: events are applied in memory, and `commit` writes them to the store.

Always commit before showing an event in a status or deleting its pod, so that a crash loses nothing visible.
"""

import asyncio
import time
from collections.abc import AsyncIterable

import structlog

from aos_operator.controller.conditions import Reason
from aos_operator.controller.metrics.totals import load_earlier_tries
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.reuse import copy_from_earlier_run
from aos_operator.scoring.tally import Tally
from aos_operator.store.runs import count_tries, load_latest_try
from aos_operator.stream import journal
from aos_operator.stream.events import (
    Aborted,
    Admitted,
    ArtifactsKept,
    ControlGraded,
    Earlier,
    Ended,
    Event,
    Graded,
    LeftOut,
    Opened,
    OutputKept,
    Prepared,
    Released,
    Started,
    Turn,
)
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import FREE_CAUSES
from aos_operator.timing import Wakeup

log = structlog.get_logger(__name__)


class TrialJournal:
    def __init__(self, trial: Trial, events: list[Event], stored_bytes: int) -> None:
        self._trial = trial
        self._stored_bytes = stored_bytes
        self._unstored = [] if stored_bytes else list(events)
        self._write_lock = asyncio.Lock()
        self._history = events
        assert isinstance(events[0], Opened)
        self.record = TrialRecord(events[0])
        self.tally = Tally(self.record)
        self.entries = len(events)
        # A new journal has no TaskArrivals yet, since none is created before the journal is stored.
        self.is_new = not stored_bytes and not self.retry
        self._changed_tasks: dict[str, None] = {}
        status = trial.status()
        shown = status.entries_shown if stored_bytes and status.retry == self.retry else 0
        for index, event in enumerate(events[1:], start=1):
            changed = self.tally.apply(event)
            if index >= shown:
                self._changed_tasks |= dict.fromkeys(changed)
        trial.totals.follow(self.tally, is_resumed=stored_bytes > 0)
        self.changed = Wakeup()
        # What the trial is waiting for, by pod or quota. It is shown in status, and not stored.
        self.wait_reasons: dict[str, Reason] = {}
        self.pod_prefix = f"{trial.key.name}-{self.retry}"
        self.folder = trial.key.name  # the store folder of its files, under the run's trials
        self._report_to_run()

    @classmethod
    async def resume(cls, trial: Trial) -> "TrialJournal":
        """Opens the trial's latest stored try, or else a copy from an earlier run, or else a first try."""
        events, size = await load_latest_try(trial.services.store, trial.store_keys, trial.key.name)
        if events:
            await load_earlier_tries(trial.totals, trial.services.store, trial.store_keys, events)
        else:
            events = await copy_from_earlier_run(trial)
        return cls(trial, events or trial.opening_events(0, Earlier()), size)

    @classmethod
    async def after_unusable_try(cls, trial: Trial) -> "TrialJournal":
        """Opens a new try without reading the previous one's journal. The spend is taken from the status."""
        retry = await count_tries(trial.services.store, trial.store_keys, trial.key.name)
        used = trial.status().model
        return cls(trial, trial.opening_events(retry, Earlier(spend=used.spend if used else Spend())), 0)

    def next_try(self, abort: Aborted) -> "TrialJournal":
        origin = self.record.header.earlier.clock_origin or self.record.clock_origin
        earlier = Earlier(origin, self.faults, self.record.spend_in_all_tries, abort.reason, abort.message)
        return TrialJournal(self._trial, self._trial.opening_events(self.retry + 1, earlier), stored_bytes=0)

    @property
    def retry(self) -> int:
        return self.record.header.retry

    @property
    def faults(self) -> int:
        """How many tries so far count against spec.retries. Those of FREE_CAUSES do not."""
        ending = self.record.ending
        counts = isinstance(ending, Aborted) and ending.reason not in FREE_CAUSES
        return self.record.header.earlier.faults + counts

    def pop_history(self) -> list[Event]:
        """Returns the events that the journal was opened with, and frees them, since most are samples."""
        history, self._history = self._history, []
        return history

    def pop_changed_tasks(self) -> list[str]:
        """Returns the tasks that have changed since the last call."""
        changed, self._changed_tasks = self._changed_tasks, {}
        return list(changed)

    def add(self, event: Event) -> None:
        self._changed_tasks |= dict.fromkeys(self.tally.apply(event))
        self._trial.totals.last_progress = time.time()
        self._unstored.append(event)
        self.entries += 1
        if isinstance(event, Turn | Prepared | Graded | ControlGraded):
            self._report_to_run()
        self.changed.notify()
        _log(event)

    def set_waiting(self, subject: str, reason: Reason | None) -> None:
        """Records why a pod or quota is waiting, or with None that it no longer is."""
        if reason == self.wait_reasons.get(subject):
            return
        if reason:
            self.wait_reasons[subject] = reason
            log.info("waiting", reason=reason.code, message=reason.message)
        else:
            del self.wait_reasons[subject]
        self.changed.notify()

    def key_of(self, event: OutputKept | ArtifactsKept | Turn) -> str:
        """Returns the store key of the file that comes with an event."""
        keys, name = self._trial.store_keys, self.folder
        match event:
            case Turn():
                return keys.turn(name, self.retry, event.pod, event.number)
            case ArtifactsKept():
                return keys.artifacts(name, self.retry, event.task, event.step)
            case OutputKept():
                return keys.output(name, self.retry, event.task, event.source)

    async def store_payload(
        self, event: OutputKept | ArtifactsKept | Turn, content: AsyncIterable[bytes]
    ) -> None:
        await self._trial.services.store.put_stream(self.key_of(event), content)

    def _report_to_run(self) -> None:
        record = self.record
        is_prepared = record.is_prepared and not record.header.reused
        self._trial.state.report_progress(
            self._trial.key.name, record.spend_in_all_tries, is_prepared=is_prepared
        )

    async def commit(self) -> None:
        """Writes the events added so far to the store."""
        # Shielded: a write cannot be cancelled, and one that outlived its caller must not overlap the next.
        await asyncio.shield(self._write())

    async def _write(self) -> None:
        async with self._write_lock:
            if count := len(self._unstored):
                content = journal.encode(journal.number_last_line(self._unstored, self.entries - count + 1))
                key = self._trial.store_keys.journal(self._trial.key.name, self.retry)
                is_last = self.record.ending is not None
                await self._trial.services.store.write_at(key, self._stored_bytes, content, last=is_last)
                self._stored_bytes += len(content)
                del self._unstored[:count]


def _log(event: Event) -> None:
    match event:
        case Released() | Admitted():
            log.debug(f"task {type(event).__name__.lower()}", task=event.task, at=event.at)
        case Started():
            log.info("task started", task=event.task, at=event.at)
        case Ended():
            log.info("task ended", task=event.task, at=event.at, outcome=event.outcome)
        case LeftOut():
            log.warning("task excluded", task=event.task, reason=event.reason, message=event.message)
        case Graded():
            log.info("task graded", task=event.task, at=event.at, grade=event.grade, reward=event.reward)
