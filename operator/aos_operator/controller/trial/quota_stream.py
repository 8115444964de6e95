"""A stream with a pod per task. The operator keeps the clock and the queue, and admits from its ledger."""

import asyncio
import time
from collections.abc import Iterable

import structlog
from msgspec.structs import replace

from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.machine import take_machine
from aos_operator.controller.trial.pod_session import PodSession
from aos_operator.link.messages import Begin
from aos_operator.stream.events import Admitted, ClockStarted, Closed, Event, Released, SandboxReady, Vacated
from aos_operator.stream.policies import ALONE, build_policy
from aos_operator.stream.queue import Queue
from aos_operator.stream.record import TaskRecord, TrialRecord
from aos_operator.timing import Clock


def tolerated_delay(time_limit: float) -> float:
    """How long the harness or the cluster may hold up a task on the clock before the try is void."""
    return max(5.0, time_limit / 100)


def delay_by_absence(record: TrialRecord, now: float) -> float:
    """The longest that a task may have waited for an operator that was away since the last entry."""
    now = min(now, record.header.time_limit)
    unstarted = (task.due for task in record.tasks.values() if task.started is None and task.ended is None)
    return max((now - max(due, record.latest) for due in unstarted), default=0.0)


class QuotaStream:
    def __init__(self, trial: Trial, journal: TrialJournal) -> None:
        self._trial = trial
        self._journal = journal
        self._record = journal.record
        header = self._record.header
        assert header.policy is not None
        self._queue = Queue(build_policy(header.policy), header.machine.size, header.time_limit)
        for event in journal.take_history():
            self._queue.apply(event)
        self._tolerance = tolerated_delay(header.time_limit)

    def take(self, event: Event) -> None:
        self._queue.apply(event)
        self._journal.add(event)

    async def run(self) -> None:
        machine_class = await take_machine(self._trial, self._journal)
        clock = self._start_clock()
        async with asyncio.TaskGroup() as pods:
            for task in self._record.tasks.values():
                if task.admitted is not None and not task.vacated:
                    pods.create_task(self._run_task(task, clock, machine_class))
            while True:
                for event in self._queue.advance(clock.now()):
                    self._journal.add(event)
                    if isinstance(event, Admitted):
                        pods.create_task(self._run_task(self._record.tasks[event.task], clock, machine_class))
                if self._queue.close_reason:
                    break
                await self._journal.changed.wait(self._queue.next_wake() - clock.now())

    def _start_clock(self) -> Clock:
        if self._record.clock_origin is None:
            clock = Clock()
            self.take(ClockStarted(at=0, unix_time=clock.unix_origin))
            return clock
        clock = Clock(max(self._record.latest, time.time() - self._record.clock_origin))
        if (delay := delay_by_absence(self._record, clock.now())) > self._tolerance:
            raise InfrastructureError(
                "OperatorAbsent", f"a task waited {delay:.0f}s for an operator that was away"
            )
        return clock

    async def _run_task(self, task: TaskRecord, clock: Clock, machine_class: str) -> None:
        structlog.contextvars.bind_contextvars(task=task.id)
        # After a restart only a stored admission tells the operator that this pod is its own.
        await self._journal.commit()
        number = list(self._record.tasks).index(task.id)
        name = f"{self._trial.key.name}-{self._journal.retry}-{number}"
        session = PodSession(self._trial, self._journal, name, _TaskPod(self, self._trial, task, clock))
        await session.run(patience=self._tolerance, task=task.id, machine_class=machine_class)
        self.take(Vacated(at=clock.now(), task=task.id))


class _TaskPod:
    """One admitted task's pod. Its proctor runs on the trial's clock, and enforces the time limit itself."""

    def __init__(self, stream: QuotaStream, trial: Trial, task: TaskRecord, clock: Clock) -> None:
        self._stream = stream
        self._trial = trial
        self._task = task
        self._clock = clock

    def tasks(self) -> Iterable[TaskRecord]:
        return [self._task]

    def last_due(self) -> float:
        return self._task.due

    def begin(self) -> Begin:
        plan = self._trial.plan
        return Begin(
            policy=ALONE,
            size=plan.sandbox_size(self._task.id),
            forfeit=False,
            time_limit=plan.time_limit(self._trial.spec),
            clock=self._clock.now(),
        )

    def take(self, event: Event) -> None:
        if isinstance(event, SandboxReady):
            self._stream.take(replace(event, at=self._clock.now()))
        # The pod's queue of one decides nothing that the trial's queue has not.
        elif not isinstance(event, Released | Admitted | Closed):
            self._stream.take(event)
