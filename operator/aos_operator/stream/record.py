"""Folds a journal's events into a `TrialRecord`, the state of one try at a trial."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus

from aos_operator.stream import events as e
from aos_operator.stream.events import Held, Opened, Paused
from aos_operator.stream.outages import Outages
from aos_operator.stream.spend import Spend
from aos_operator.stream.task_record import TaskEvent, TaskRecord, is_task_event
from aos_operator.stream.terms import (
    MANAGER,
    MAX_CLOCK_SECONDS,
    CloseReason,
    Grade,
    Outcome,
    Sharing,
    TaskPhase,
)
from aos_operator.stream.usage import Usage

# A large run replays millions of events, and looking a type up is much faster than matching it.
_OUTAGE_EVENTS = {e.Turn, e.RequestRefused, e.Ended, e.Closed}
_GRADES = (e.Graded, e.ControlGraded)
_NO_SPEND = Spend()


@dataclass
class PodRecord:
    """One pod in one try."""

    cursor: int = 0  # the `seq` of its latest event, from which the operator resumes reading
    latest: float = 0.0
    ready: e.SandboxReady | None = None
    is_prepared: bool = False
    agent_has_run: bool = False
    spend: Spend = field(default_factory=Spend)
    oom_kills: int = 0
    pristine_requests: list[e.PristineRequested] = field(default_factory=list)
    partial_losses: list[e.SandboxLost] = field(default_factory=list)
    lost: e.SandboxLost | e.Interrupted | None = None
    finished: bool = False

    @property
    def is_gvisor(self) -> bool:
        return bool(self.ready and self.ready.is_gvisor)


@dataclass
class TrialRecord:
    """One try at a trial, as far as its journal goes."""

    header: e.Opened
    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    pods: defaultdict[str, PodRecord] = field(default_factory=lambda: defaultdict(PodRecord))
    phases: Counter[TaskPhase] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    spend: Spend = field(default_factory=Spend)
    judge_spend: Spend = field(default_factory=Spend)  # dollars only: the judge's turns are not the agent's
    outages: Outages = field(default_factory=Outages)
    is_prepared: bool = False
    agent_version: str = ""
    outputs: dict[tuple[str, str], e.OutputKept] = field(default_factory=dict)  # by task and source
    latest: float = 0.0  # the latest time on the trial's clock that any event has
    is_measured: bool = True  # False once a sandbox turns out to have no cgroup files to read
    clock_origin: float | None = None
    sealed: e.Sealed | None = None
    closed: e.Closed | None = None
    ending: e.Finished | e.Aborted | None = None

    @classmethod
    def of(cls, events: Sequence[e.Event]) -> "TrialRecord":
        header, *rest = events
        assert isinstance(header, e.Opened)
        record = cls(header)
        for event in rest:
            record.apply(event)
        return record

    @property
    def is_replay(self) -> bool:
        """Whether its tasks are recorded conversations, and its samples are those of their client."""
        return self.header.agent == "replay"

    @property
    def lost_seconds(self) -> float:
        """The time that agents lost to outages of the model endpoint."""
        return self.outages.seconds(self.working_seconds)

    @property
    def has_finished(self) -> bool:
        """Whether this try has ended and no other will follow."""
        return self.ending is not None and (not isinstance(self.ending, e.Aborted) or self.ending.final)

    @property
    def exclusions(self) -> list[e.LeftOut]:
        return [task.exclusion for task in self.tasks.values() if task.exclusion]

    @property
    def awaits_another_try(self) -> bool:
        return self.ending is not None and not self.has_finished

    @property
    def working_seconds(self) -> float:
        return self.closed.at if self.closed else self.latest

    @property
    def spend_in_all_tries(self) -> Spend:
        """What this run paid for the trial, over all its tries. A trial copied from another run is free."""
        return Spend() if self.header.reused else self.header.earlier.spend + self.spend + self.judge_spend

    def clock_at(self, unix_time: float) -> float:
        """Converts a Unix time to the trial's clock. The result is never before the latest event."""
        if self.clock_origin is None:
            return 0.0
        return min(max(self.latest, unix_time - self.clock_origin), MAX_CLOCK_SECONDS)

    def apply(self, event: e.Event) -> list[str]:
        """Applies one event, and returns the ids of the tasks that it changed."""
        if event.at > self.latest:
            self.latest = event.at
        if event.pod:
            self._apply_to_pod(self.pods[event.pod], event)
        if type(event) in _OUTAGE_EVENTS:
            self._apply_to_outages(event)
        if is_task_event(event):
            return self._apply_to_task(event)
        match event:
            case e.Scheduled():
                self.tasks[event.task] = TaskRecord.of(event)
                self.phases[TaskPhase.PENDING] += 1
                return [event.task]
            case e.OutputKept():
                self.outputs[event.task, event.source] = event
            case e.ClockStarted():
                self.clock_origin = event.unix_time
            case e.Sealed():
                self.sealed = event
            case e.Closed():
                self.closed = event
            case e.Finished():
                self.ending = event
            case e.Aborted():
                self.ending = event
                if event.final:
                    return self._invalidate(event)
        return []

    def _apply_to_task(self, event: TaskEvent) -> list[str]:
        task = self.tasks[event.task]
        before = task.phase
        task.apply(event)
        if (after := task.phase) is not before:
            self.phases[before] -= 1
            self.phases[after] += 1
        if isinstance(event, _GRADES) and (spend := event.judge_spend) != _NO_SPEND:
            self.judge_spend += Spend(usd=spend.usd, estimated_usd=spend.estimated_usd)
        return [task.id]

    def _apply_to_pod(self, pod: PodRecord, event: e.Event) -> None:
        pod.cursor = max(pod.cursor, event.seq)
        pod.latest = max(pod.latest, event.at)
        match event:
            # Grading counts too, since a grader runs the agent's programs.
            case e.Started() | e.ManagerStarted() | e.GradingStarted():
                pod.agent_has_run = True
            case e.SandboxReady():
                pod.ready = event
                self.is_measured &= event.readings != "none"
            case e.Prepared():
                pod.is_prepared = self.is_prepared = True
                self.agent_version = event.agent_version
            case e.Turn():
                pod.spend += event.spend
                self.spend += event.spend
            case e.Sampled():
                self.usage.add(event)
                if (kills := event.oom_kills - pod.oom_kills) > 0:
                    pod.oom_kills = event.oom_kills
                    for task in map(self.tasks.__getitem__, event.killed_in or self._sharing_memory()):
                        task.oom_kills += kills * (task.pod == event.pod and task.phase is TaskPhase.RUNNING)
            case e.PristineRequested():
                pod.pristine_requests.append(event)
            case e.Ended() if self.header.machine.sharing is Sharing.QUOTA:
                self.usage.stop(event.pod)
            case e.Closed():
                self.usage.stop(event.pod)
            case e.SandboxLost(is_partial=True):
                pod.partial_losses.append(event)
            case e.SandboxLost() | e.Interrupted():
                pod.lost = event
            case e.PodFinished():
                pod.finished = True

    def _sharing_memory(self) -> Collection[str]:
        """The tasks that a kill for memory may have hit, if the sample does not say."""
        return () if self.header.machine.sharing is Sharing.POD else self.tasks

    def _apply_to_outages(self, event: e.Event) -> None:
        match event:
            case e.Turn():
                self.outages.add(event, self._tasks_in_hand(event))
            # 402 means a spent budget.
            case e.RequestRefused() if event.status != HTTPStatus.PAYMENT_REQUIRED:
                self.outages.add_rejection(event.task, f"the gateway said: {event.message}")
            case e.Ended():
                self.outages.end(
                    event.task, event.at, by_itself=event.outcome in (Outcome.COMPLETED, Outcome.GAVE_UP)
                )
            case e.Closed():
                self.outages.end(MANAGER, event.at, by_itself=event.reason is CloseReason.AGENT_EXITED)

    def _tasks_in_hand(self, turn: e.Turn) -> list[str] | None:
        """The tasks that an agent which takes messages was on during a request. None for any other agent."""
        if not (self.header.policy and self.header.policy.delivers_messages):
            return None
        started = (it for it in self.tasks.values() if it.started is not None and it.started <= turn.at)
        return [it.id for it in started if it.ended is None or it.ended >= turn.sent]

    def _invalidate(self, abort: e.Aborted) -> list[str]:
        """Excludes every task, since nothing in an aborted try counts."""
        for task in self.tasks.values():
            task.exclude(abort.reason, abort.message)
        self.phases = Counter({TaskPhase.FINISHED: len(self.tasks)})
        return list(self.tasks)


def describe_wait(task: TaskRecord, header: Opened) -> str:
    """Says what an unfinished task is waiting for. Empty if it is not waiting."""
    if task.phase is TaskPhase.GRADING and header.machine.sharing is not Sharing.QUOTA and header.policy:
        return "graded when the stream ends"
    if task.phase is TaskPhase.GRADING and task.artifacts:
        return "its artifacts are stored, and wait for their grader"
    decision = task.decisions[-1] if task.decisions and task.ended is None else None
    if isinstance(decision, Held | Paused):
        return f"{type(decision).__name__.lower()} at {decision.at:.0f}s: {decision.reason}"
    if task.phase is not TaskPhase.QUEUED:
        return ""
    if task.admitted is not None or header.policy is None:
        return "admitted, and starting"
    if header.policy.delivers_messages:
        return "waiting to be sent to the agent"
    if header.policy.is_managed_by_agent:
        return "waiting for the agent to claim it"
    capacity = ", or for capacity on the machine" if header.machine.sharing is Sharing.QUOTA else ""
    return f"waiting for a slot under policy {header.policy.name}{capacity}"


def has_all_artifacts(task: TaskRecord) -> bool:
    """Whether the task has stored artifacts, with no step skipped."""
    return bool(task.artifacts) and all(it.step == index for index, it in enumerate(task.artifacts))


def ungraded_tasks(record: TrialRecord) -> set[str]:
    """Returns the tasks that lack a grade and can get one from their artifacts, without rerunning the agent.

    If the agent may have broken the grader, in its own sandbox or in the grader's, its 0 stands.
    """

    def can_grade_again(task: TaskRecord) -> bool:
        if task.pod != task.artifacts[-1].pod:
            return record.pods[task.pod].lost is None
        # Declarative checks read only the artifacts, unless they probe the sandbox.
        checks = task.graded.checks if task.graded else ()
        return task.is_excused and bool(checks) and all(it.kind != "probe" for it in checks)

    return {
        task.id
        for task in filter(has_all_artifacts, record.tasks.values())
        if not task.exclusion
        if task.outcome is Outcome.INFRASTRUCTURE_ERROR
        or (task.grade is Grade.GRADER_ERROR and can_grade_again(task))
    }
