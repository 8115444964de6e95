"""Folds a journal's events into state: `TrialRecord` for one try at a trial, `TaskRecord` for each task."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus

from aos_operator.stream import events as e
from aos_operator.stream.events import Held, Opened, Paused
from aos_operator.stream.outages import Outages
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import (
    MANAGER,
    MAX_CLOCK_SECONDS,
    Cause,
    CloseReason,
    Grade,
    Outcome,
    Sharing,
    Size,
    TaskPhase,
)
from aos_operator.stream.usage import Usage

Decision = e.Admitted | e.Held | e.Paused | e.Resumed
TASK_EVENTS = (
    e.Released,
    e.Admitted,
    e.Held,
    e.Paused,
    e.Resumed,
    e.Started,
    e.Returned,
    e.Ended,
    e.UsageMeasured,
    e.ArtifactsKept,
    e.GradingStarted,
    e.Graded,
    e.ControlGraded,
    e.LeftOut,
    e.PodDiscarded,
    e.Vacated,
)


@dataclass
class TaskRecord:
    """One task in one try. Times are seconds on the trial's clock, and None until they have happened."""

    id: str
    due: float
    known_due: float  # when the operator could first release it: after `due` if it was created overdue
    arrival: str = ""
    expected: Size | None = None
    released: float | None = None
    admitted: float | None = None
    started: float | None = None
    ended: float | None = None
    vacated: bool = False
    outcome: Outcome | None = None
    grade: Grade | None = None
    reward: float | None = None
    message: str = ""
    artifacts: tuple[e.ArtifactsKept, ...] = ()
    pod: str = ""  # the latest pod in which its agent or its grader started
    grading_started: float | None = None
    ending: e.Ended | None = None
    graded: e.Graded | None = None
    control: e.ControlGraded | None = None
    exclusion: e.LeftOut | None = None
    usage: e.UsageMeasured | None = None
    discarded_pods: tuple[e.PodDiscarded, ...] = ()
    oom_kills: int = 0  # in its sandbox while it ran, of any task's processes
    decisions: list[Decision] = field(default_factory=list)  # the policy's decisions that gave a reason

    @classmethod
    def of(cls, event: e.Scheduled) -> "TaskRecord":
        return cls(event.task, event.due, max(event.due, event.at), event.arrival, event.expected)

    @property
    def phase(self) -> TaskPhase:
        if self.grade is not None:
            return TaskPhase.FINISHED
        if self.ended is not None:
            return TaskPhase.GRADING
        if self.started is not None:
            return TaskPhase.RUNNING
        return TaskPhase.PENDING if self.released is None else TaskPhase.QUEUED

    @property
    def credit(self) -> float | None:
        """The value that the task adds to a score, or None if it is excluded.

        A grader error counts as 0 unless it is excused, so that an agent gains nothing by crashing its
        grader.
        """
        return 0.0 if self.grade is Grade.GRADER_ERROR and not self.is_excused else self.reward

    @property
    def is_excused(self) -> bool:
        """Whether the grader is known to have failed for a reason that the agent did not cause."""
        return bool((self.graded and self.graded.excused) or (self.control and self.control.failure))

    @property
    def is_unconfirmed(self) -> bool:
        """Whether its reward comes from a sandbox in which the agent could have swayed the grader."""
        is_from_there = (self.graded and self.graded.unconfirmed) or (
            self.control and self.control.needs_in_place
        )
        return bool(is_from_there and self.reward)

    @property
    def is_disputed(self) -> bool:
        """Whether the grader gave more in the agent's own sandbox, and that does not count."""
        return bool(self.graded and self.graded.in_place and not self.exclusion)

    @property
    def reported(self) -> Outcome | None:
        """The outcome that the agent itself reported, or None if something else ended the task."""
        ending = self.ending
        is_from_agent = ending and ending.outcome in (Outcome.COMPLETED, Outcome.GAVE_UP)
        return ending.outcome if ending and is_from_agent else None

    def apply(self, event: e.Event) -> None:
        match event:
            case e.Released():
                self.released = event.at
            case e.Admitted():
                self.admitted = event.at
                self.decisions += [event] if event.reason else []
            case e.Held() | e.Paused() | e.Resumed():
                self.decisions.append(event)
            case e.Started():
                self.started, self.pod = event.at, event.pod
            case e.GradingStarted():
                self.grading_started, self.pod = event.at, event.pod
            case e.Returned():
                self.admitted = self.started = None
            case e.ArtifactsKept():
                self.artifacts += (event,)
                self._note(event.note)
            case e.UsageMeasured():
                self.usage = event
            case e.Vacated():
                self.vacated = True
            case e.PodDiscarded():
                self.discarded_pods += (event,)
            case e.LeftOut():
                self.exclusion = event
            case e.ControlGraded():
                self._apply_control(event)
            case e.Ended():
                self.ended, self.outcome, self.message = event.at, event.outcome, event.message
                self.ending = event
                if self.oom_kills and event.outcome is not Outcome.OUT_OF_MEMORY:
                    self._note(
                        f"the kernel killed {self.oom_kills} process(es) at the memory limit meanwhile"
                    )
                # A task that never started is not graded, so it cannot pass by luck.
                if self.started is None:
                    self.grade = Grade.NOT_GRADED
                    self.reward = None if event.outcome is Outcome.CANCELLED else 0.0
            case e.Graded():
                self._apply_grade(event)
                if event.in_place:
                    self._note(f"the grader gave {event.in_place.reward:g} only in the agent's own sandbox")
        if self.exclusion:
            self.exclude(self.exclusion.reason, self.exclusion.message)

    def _note(self, text: str) -> None:
        self.message = "; ".join(filter(None, [self.message, text]))

    def _apply_grade(self, event: e.Graded) -> None:
        self.grade, self.reward, self.graded = event.grade, event.reward, event
        self.outcome = event.outcome or self.outcome
        self._note(event.message)

    def _apply_control(self, event: e.ControlGraded) -> None:
        self.control = event
        in_place = self.graded.in_place if self.graded else None
        if event.failure:
            self._note(f"the reference solution fails too: {event.failure}")
        elif in_place and event.needs_in_place:
            self._note("the reference solution needs that too, so it counts, unconfirmed")
            self._apply_grade(in_place)
        elif in_place:
            self._note("the reference solution does not need that, so it does not count")
        else:
            self._note("the reference solution is graded, so this counts as 0")

    def exclude(self, reason: str, message: str) -> None:
        """Removes the task's reward, and sets the outcome that matches `reason`."""
        by_model = reason in (Cause.MODEL_ERROR, Cause.MODEL_REFUSED)
        fault = Outcome.MODEL_ERROR if by_model else Outcome.INFRASTRUCTURE_ERROR
        self.outcome = Outcome.CANCELLED if reason == Cause.CANCELLED else fault
        self.grade, self.reward, self.message = Grade.NOT_GRADED, None, message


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
        self.latest = max(self.latest, event.at)
        if event.pod:
            self._apply_to_pod(self.pods[event.pod], event)
        self._apply_to_outages(event)
        if isinstance(event, e.Graded | e.ControlGraded):
            self.judge_spend += Spend(
                usd=event.judge_spend.usd, estimated_usd=event.judge_spend.estimated_usd
            )
        match event:
            case e.Scheduled():
                self.tasks[event.task] = TaskRecord.of(event)
                self.phases[TaskPhase.PENDING] += 1
                return [event.task]
            case _ if isinstance(event, TASK_EVENTS):
                task = self.tasks[event.task]
                self.phases[task.phase] -= 1
                task.apply(event)
                self.phases[task.phase] += 1
                return [task.id]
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

    def _apply_to_pod(self, pod: PodRecord, event: e.Event) -> None:
        pod.cursor = max(pod.cursor, event.seq)
        pod.latest = max(pod.latest, event.at)
        match event:
            case e.SandboxReady():
                pod.ready = event
                self.is_measured &= event.readings != "none"
            case e.Prepared():
                pod.is_prepared = self.is_prepared = True
                self.agent_version = event.agent_version
            case e.Turn():
                pod.spend += event.spend
                self.spend += event.spend
            # Grading counts too, since a grader runs the agent's programs.
            case e.Started() | e.ManagerStarted() | e.GradingStarted():
                pod.agent_has_run = True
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
                self.outages.add(event)
            # 402 means a spent budget.
            case e.RequestRefused() if event.status != HTTPStatus.PAYMENT_REQUIRED:
                self.outages.add_rejection(event.task, f"the gateway said: {event.message}")
            case e.Ended():
                self.outages.end(
                    event.task, event.at, by_itself=event.outcome in (Outcome.COMPLETED, Outcome.GAVE_UP)
                )
            case e.Closed():
                self.outages.end(MANAGER, event.at, by_itself=event.reason is CloseReason.AGENT_EXITED)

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
