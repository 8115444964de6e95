"""One task's pod in a Quota stream: pre-warmed, started at the task's admission, and replaced if it fails.

Until the agent starts, a pod that fails is replaced. After that, the task is excluded. Neither ends the try,
unless the pod has held up the stream before its failure showed, as one on a dead node does.
"""

import asyncio
import time
from collections.abc import Callable, Iterable

import structlog
from msgspec.structs import replace

from aos_operator.controller.kube.objects import PODS, Key, Object
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import NO_CAPACITY, PERMANENT_TASK_FAULTS, InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import MAX_CAPACITY_WAIT_SECONDS, PodRole
from aos_operator.controller.trial.pod_session import PodSession
from aos_operator.controller.trial.pulls import SLOW_PULL, PullDelays, StreamNodes, pull_seconds
from aos_operator.controller.trial.validity import check_stall, tolerated_delay
from aos_operator.planning.sandboxes import SandboxSpec, agent_sandbox
from aos_operator.protocol.messages import Begin, Offer, Start
from aos_operator.stream import events as e
from aos_operator.stream.queue import exclusion_events, never_started
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import PAUSE_CAUSES, Cause, CloseReason
from aos_operator.timing import Wakeup, first_of, unwrap_group

# A pod often lacks capacity only until the previous one has terminated, so a short wait is not starvation.
STARVED_AFTER_SECONDS = 3.0
# Long enough for pre-warmed pods to be deleted, and for the scheduler to try again.
MIN_SCHEDULING_TIMEOUT_SECONDS = 20.0
_POLL_SECONDS = 0.5
# These end the try, since they are not about one task's pod.
_FAULTS_THAT_END_THE_TRY = (*PAUSE_CAUSES, NO_CAPACITY, SLOW_PULL, "OperatorLate", "ProctorIncompatible")

log = structlog.get_logger(__name__)


class _UnwantedError(Exception):
    """The stream no longer needs this pod."""


class TaskPod(PodRole):
    def __init__(
        self,
        trial: Trial,
        journal: TrialJournal,
        task: str,
        now: Callable[[], float],
        add_event: Callable[[e.Event], None],
        nodes: StreamNodes,
        delays: PullDelays,
    ) -> None:
        self._nodes = nodes
        self._delays = delays
        self._trial = trial
        self._journal = journal
        self._record = journal.record
        self._task = journal.record.tasks[task]
        self._number = list(journal.record.tasks).index(task)
        self._now = now
        self._add_to_stream = add_event
        self._session: PodSession | None = None
        self._requested_at = time.monotonic()
        self._is_prewarmed = True
        self._delays_clock = False
        self._is_backing_off = False
        self._last_state: tuple[bool, ...] = ()
        self._changed = Wakeup()

    @property
    def is_admitted(self) -> bool:
        return self._task.admitted is not None

    @property
    def is_scheduled(self) -> bool:
        """Whether the pod has a node. Also true while backing off, when nothing is asked of the cluster."""
        return self._session.is_scheduled if self._session else self._is_backing_off

    @property
    def node(self) -> str:
        """Empty until the pod has one."""
        pod = self._trial.services.caches.pods.get(Key(self._trial.key.namespace, self._name))
        return str(pod["spec"].get("nodeName", "")) if pod else ""

    @property
    def is_prepared(self) -> bool:
        return self._record.pods[self._name].is_prepared

    @property
    def is_starved(self) -> bool:
        """Whether the pod has been waiting a while for cluster capacity."""
        since = self._session.start.lacks_capacity_since if self._session else None
        return since is not None and time.monotonic() - since > STARVED_AFTER_SECONDS

    def update(self, *, is_prewarmed: bool, delays_clock: bool) -> None:
        self._is_prewarmed, self._delays_clock = is_prewarmed, delays_clock
        if (state := (self._is_wanted, self.is_admitted, self.is_prepared)) != self._last_state:
            self._last_state = state
            self._changed.notify()

    async def run(self, machine_class: str) -> None:
        """Runs pods for the task until it has a result or is no longer wanted, then frees its reservation."""
        task = self._task
        structlog.contextvars.bind_contextvars(task=task.id)
        while not await self._run_once(machine_class) and task.ended is None and self._is_wanted:
            if task.discarded_pods[-1].failure:
                await self._back_off()
        if self.is_admitted and task.ended is None:
            assert self._record.closed is not None
            self._add_to_stream(never_started(task.id, self._record.closed.at, self._record.closed.reason))
        self._vacate()

    def _vacate(self) -> None:
        if self.is_admitted and not self._task.vacated:
            self._add_to_stream(e.Vacated(at=self._now(), task=self._task.id))

    async def _run_once(self, machine_class: str) -> bool:
        """Runs one pod. Returns whether the task needs no further pod."""
        task, name = self._task, self._name
        if task.exclusion and task.ended is not None and task.started is None:
            return True
        self._requested_at = time.monotonic()
        self._session = PodSession(self._trial, self._journal, name, self)
        try:
            await first_of(
                self._session.run(task=task.id, machine_class=machine_class), self._abort_when_unwanted()
            )
        except Exception as error:
            fault = unwrap_group(error)
            if not (isinstance(fault, _UnwantedError) or self._affects_only_this_task(fault)):
                raise
        else:
            return True
        if isinstance(fault, InfrastructureError):
            check_stall(self._record, task, fault, self._session.silent_seconds, self._now())
        self._session = None
        await self._trial.services.kube.delete(PODS, Key(self._trial.key.namespace, name))
        if not isinstance(fault, InfrastructureError) or fault.reason == Cause.POD_REPLACED:
            self._add_to_stream(e.PodDiscarded(at=self._now(), task=task.id))
            if isinstance(fault, InfrastructureError):
                log.info("pod replaced", message=str(fault))
                self._note_delay(self._seconds_on_clock())
            return False
        log.warning("pod lost", reason=fault.reason, message=str(fault))
        if task.started is None and task.ended is None and self._failures < self._trial.plan.spec.retries:
            self._add_to_stream(e.PodDiscarded(at=self._now(), task=task.id, failure=str(fault)))
            return False
        if task.grade is None:
            permanent = task.started is None and fault.reason in PERMANENT_TASK_FAULTS
            for event in exclusion_events(task, self._now(), fault.reason, str(fault), permanent=permanent):
                self._add_to_stream(replace(event, pod=name))
        return True

    def _affects_only_this_task(self, fault: BaseException) -> bool:
        return (
            isinstance(fault, InfrastructureError)
            and fault.reason not in _FAULTS_THAT_END_THE_TRY
            and not self._trial.is_fatal(fault.reason)
        )

    @property
    def _name(self) -> str:
        discarded = len(self._task.discarded_pods)
        return f"{self._journal.pod_prefix}-{self._number}" + (f"-{discarded}" if discarded else "")

    @property
    def _failures(self) -> int:
        return sum(bool(it.failure) for it in self._task.discarded_pods)

    async def _back_off(self) -> None:
        """Waits before replacing a failed pod. An admitted task does not wait, since the clock is running."""
        until = time.monotonic() + self._trial.services.settings.retry_delay(self._failures)
        self._is_backing_off = True
        while self._is_wanted and not self.is_admitted and (remaining := until - time.monotonic()) > 0:
            await self._changed.wait(remaining)
        self._is_backing_off = False

    @property
    def _is_wanted(self) -> bool:
        if self.is_admitted:
            # A proctor that has been told to start ends its task by itself, at the time limit too.
            return self.is_prepared or self._record.closed is None
        return self._is_prewarmed

    async def _until_unwanted(self) -> None:
        while self._is_wanted:
            await self._changed.wait()

    async def _abort_when_unwanted(self) -> None:
        await self._until_unwanted()
        while self._session and self._session.start.is_creating:
            await asyncio.sleep(_POLL_SECONDS)
            await self._until_unwanted()
        raise _UnwantedError

    def sandbox(self) -> SandboxSpec:
        sandbox = agent_sandbox(self._trial.plan, [self._task.id], self._record.header.time_limit)
        return sandbox._replace(preferred_nodes=self._nodes.preferred)

    async def note_running(self, pod: Object, *, had_images: bool) -> None:
        # A node may have dropped an image since, so a long wait is looked into even if it had them.
        waited, tolerated = self._seconds_on_clock(), tolerated_delay(self._record.header.time_limit)
        if waited > (tolerated if had_images else 0):
            pulled = await pull_seconds(self._trial.services.kube, pod)
            if pulled and had_images:
                self._trial.pods.images.on_node[pod["spec"]["nodeName"]].clear()
            self._note_delay(min(waited, pulled))

    def _seconds_on_clock(self) -> float:
        """Returns how long the task has waited for its present pod since its admission."""
        if self._task.admitted is None:
            return 0.0
        return min(self._now() - self._task.admitted, time.monotonic() - self._requested_at)

    def _note_delay(self, seconds: float) -> None:
        if exclusion := self._delays.add(self._task.id, seconds, self._now()):
            self._add_to_stream(exclusion)

    def offer(self, task: TaskRecord) -> Offer:
        return self._trial.offer(task)

    def tasks(self) -> Iterable[TaskRecord]:
        return [self._task]

    def last_due(self) -> float:
        return self._task.due

    def begin(self) -> Begin:
        return self._trial.begin(self._task.id, self._journal.record.header.retry)

    async def start(self) -> Start:
        while not (self.is_admitted and self.is_prepared):
            await self._changed.wait()
        # Store the admission first: after a restart, nothing else tells the operator that this agent is
        # running.
        await self._journal.commit()
        return Start(self._now())

    def is_needed(self) -> bool:
        return self.is_admitted or self._delays_clock

    def scheduling_timeout(self) -> float:
        while_clock_runs = max(
            MIN_SCHEDULING_TIMEOUT_SECONDS, tolerated_delay(self._record.header.time_limit)
        )
        return while_clock_runs if self.is_admitted else MAX_CAPACITY_WAIT_SECONDS

    def add_event(self, event: e.Event) -> None:
        # Put the event on the trial's clock. The proctor has that clock only once it is started, and the
        # operator's own events have none.
        is_set_up = isinstance(event, e.SandboxReady | e.Prepared | e.Interrupted | e.SandboxLost)
        if not event.seq or (is_set_up and self._task.started is None):
            event = replace(event, at=self._now())
        if isinstance(event, e.Prepared):
            event = replace(event, start_up=round(time.monotonic() - self._requested_at, 3))
        # Drop the decisions of the pod's own one-task queue, which repeat the trial's, except a close for the
        # budget. stream/journal.py allows for the gaps that this leaves in `seq`.
        is_own_queue = isinstance(event, e.Released | e.Admitted) or (
            isinstance(event, e.Closed) and event.reason is not CloseReason.BUDGET_EXHAUSTED
        )
        if not is_own_queue:
            self._add_to_stream(event)
        if isinstance(event, e.Prepared):
            self._changed.notify()
        # The next task need not wait for the API server to delete this pod.
        if isinstance(event, e.PodFinished):
            self._vacate()
