"""One task's pod in a Quota stream: pre-warmed, started at the task's admission, and replaced if it fails.

Until the agent starts, a pod that fails is replaced. After that, the task is left out. Neither ends the try.
"""

import asyncio
import time
from collections.abc import Callable, Iterable

import structlog
from msgspec.structs import replace

from aos_operator.controller.kube.objects import PODS, Key
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import NO_CAPACITY, OF_ONE_TASK, InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import CAPACITY_LIMIT, PodRole
from aos_operator.controller.trial.pod_session import PodSession
from aos_operator.controller.trial.validity import tolerated_delay
from aos_operator.planning.sandboxes import SandboxSpec, agent_sandbox
from aos_operator.protocol.messages import Begin, Offer, Start
from aos_operator.stream import events as e
from aos_operator.stream.queue import exclusion_events, never_started
from aos_operator.stream.record import TaskRecord
from aos_operator.stream.terms import PAUSE_CAUSES, CloseReason
from aos_operator.timing import Wakeup, first_of, unwrap_group

# A pod often lacks room only until the one before it has terminated.
STARVED_AFTER_SECONDS = 3.0
# Enough for the pre-warmed pods to give way, and for the scheduler to try again.
MIN_PATIENCE_SECONDS = 20.0
_LOOK_AGAIN_SECONDS = 0.5
# These end the try, since they are not about one task's pod.
_OF_THE_TRY = (*PAUSE_CAUSES, NO_CAPACITY, "OperatorLate", "ProctorIncompatible")

log = structlog.get_logger(__name__)


class _UnwantedError(Exception):
    pass


class TaskPod(PodRole):
    def __init__(
        self,
        trial: Trial,
        journal: TrialJournal,
        task: str,
        now: Callable[[], float],
        take: Callable[[e.Event], None],
    ) -> None:
        self._trial = trial
        self._journal = journal
        self._record = journal.record
        self._task = journal.record.tasks[task]
        self._number = list(journal.record.tasks).index(task)
        self._now = now
        self._take = take
        self._session: PodSession | None = None
        self._asked_at = time.monotonic()
        self._is_prewarmed = True
        self._holds_up_clock = False
        self._is_pausing = False
        self._seen: tuple[bool, ...] = ()
        self._changed = Wakeup()

    @property
    def is_admitted(self) -> bool:
        return self._task.admitted is not None

    @property
    def is_placed(self) -> bool:
        """Also true between two pods, since it then asks the cluster for nothing."""
        return self._session.is_placed if self._session else self._is_pausing

    @property
    def is_prepared(self) -> bool:
        return self._record.pods[self._name].is_prepared

    @property
    def is_starved(self) -> bool:
        since = self._session.lacks_room_since if self._session else None
        return since is not None and time.monotonic() - since > STARVED_AFTER_SECONDS

    def update(self, *, is_prewarmed: bool, holds_up_clock: bool) -> None:
        self._is_prewarmed, self._holds_up_clock = is_prewarmed, holds_up_clock
        if (seen := (self._is_wanted, self.is_admitted, self.is_prepared)) != self._seen:
            self._seen = seen
            self._changed.notify()

    async def run(self, machine_class: str) -> None:
        task = self._task
        structlog.contextvars.bind_contextvars(task=task.id)
        while not await self._run_once(machine_class) and task.ended is None and self._is_wanted:
            if task.discarded_pods[-1].failure:
                await self._pause_before_retry()
        if self.is_admitted and task.ended is None:
            assert self._record.closed is not None
            self._take(never_started(task.id, self._record.closed.at, self._record.closed.reason))
        self._vacate()

    def _vacate(self) -> None:
        if self.is_admitted and not self._task.vacated:
            self._take(e.Vacated(at=self._now(), task=self._task.id))

    async def _run_once(self, machine_class: str) -> bool:
        """Returns whether the task needs no further pod."""
        task, name = self._task, self._name
        if task.exclusion and task.ended is not None and task.started is None:
            return True
        self._asked_at = time.monotonic()
        self._session = PodSession(self._trial, self._journal, name, self)
        try:
            await first_of(self._session.run(task=task.id, machine_class=machine_class), self._give_way())
        except Exception as error:
            fault = unwrap_group(error)
            if not (isinstance(fault, _UnwantedError) or self._is_own(fault)):
                raise
        else:
            return True
        self._session = None
        await self._trial.services.kube.delete(PODS, Key(self._trial.key.namespace, name))
        if not isinstance(fault, InfrastructureError):
            self._take(e.PodDiscarded(at=self._now(), task=task.id))
            return False
        log.warning("pod lost", reason=fault.reason, message=str(fault))
        if task.started is None and task.ended is None and self._failures < self._trial.plan.spec.retries:
            self._take(e.PodDiscarded(at=self._now(), task=task.id, failure=str(fault)))
            return False
        if task.grade is None:
            permanent = task.started is None and fault.reason in OF_ONE_TASK
            for event in exclusion_events(task, self._now(), fault.reason, str(fault), permanent=permanent):
                self._take(replace(event, pod=name))
        return True

    def _is_own(self, fault: BaseException) -> bool:
        return (
            isinstance(fault, InfrastructureError)
            and fault.reason not in _OF_THE_TRY
            and not self._trial.is_fatal(fault.reason)
        )

    @property
    def _name(self) -> str:
        discarded = len(self._task.discarded_pods)
        return f"{self._journal.pod_prefix}-{self._number}" + (f"-{discarded}" if discarded else "")

    @property
    def _failures(self) -> int:
        return sum(bool(it.failure) for it in self._task.discarded_pods)

    async def _pause_before_retry(self) -> None:
        """An admitted task holds a slot on a running clock, so it gets its next pod at once."""
        until = time.monotonic() + self._trial.services.settings.retry_pause(self._failures)
        self._is_pausing = True
        while self._is_wanted and not self.is_admitted and (left := until - time.monotonic()) > 0:
            await self._changed.wait(left)
        self._is_pausing = False

    @property
    def _is_wanted(self) -> bool:
        if self.is_admitted:
            # A proctor that has been told to start ends its task by itself, at the time limit too.
            return self.is_prepared or self._record.closed is None
        return self._is_prewarmed

    async def _until_unwanted(self) -> None:
        while self._is_wanted:
            await self._changed.wait()

    async def _give_way(self) -> None:
        await self._until_unwanted()
        while self._session and self._session.is_creating:
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            await self._until_unwanted()
        raise _UnwantedError

    def sandbox(self) -> SandboxSpec:
        return agent_sandbox(self._trial.plan, [self._task.id], self._record.header.time_limit)

    def offer(self, task: TaskRecord) -> Offer:
        return self._trial.offer(task)

    def tasks(self) -> Iterable[TaskRecord]:
        return [self._task]

    def last_due(self) -> float:
        return self._task.due

    def begin(self) -> Begin:
        return self._trial.begin(self._task.id)

    async def start(self) -> Start:
        while not (self.is_admitted and self.is_prepared):
            await self._changed.wait()
        # After a restart, only a stored admission tells the operator that this agent is at work.
        await self._journal.commit()
        return Start(self._now())

    def is_needed(self) -> bool:
        return self.is_admitted or self._holds_up_clock

    def patience(self) -> float:
        on_the_clock = max(MIN_PATIENCE_SECONDS, tolerated_delay(self._record.header.time_limit))
        return on_the_clock if self.is_admitted else CAPACITY_LIMIT

    def take(self, event: e.Event) -> None:
        # The proctor has the trial's clock only once it is started, and the operator's verdicts have none.
        is_set_up = isinstance(event, e.SandboxReady | e.Prepared | e.Interrupted | e.SandboxLost)
        if not event.seq or (is_set_up and self._task.started is None):
            event = replace(event, at=self._now())
        if isinstance(event, e.Prepared):
            event = replace(event, start_up=round(time.monotonic() - self._asked_at, 3))
        # The pod's queue of one decides nothing that the trial's has not, except that the budget is gone.
        is_own_queue = isinstance(event, e.Released | e.Admitted) or (
            isinstance(event, e.Closed) and event.reason is not CloseReason.BUDGET_EXHAUSTED
        )
        if not is_own_queue:
            self._take(event)
        if isinstance(event, e.Prepared):
            self._changed.notify()
        # The next task need not wait for the API server to delete this pod.
        if isinstance(event, e.PodFinished):
            self._vacate()
