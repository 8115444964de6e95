"""What a journal says so far: the state of one try at a trial, and of each of its tasks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from aos_operator.stream import events as e
from aos_operator.stream.terms import Grade, Outcome, Sharing, TaskPhase
from aos_operator.stream.usage import Usage


@dataclass
class TaskRecord:
    id: str
    due: float
    known_due: float  # later than `due` for an External arrival that was overdue when it was made
    arrival: str = ""
    released: float | None = None
    admitted: float | None = None
    started: float | None = None
    ended: float | None = None
    vacated: bool = False
    outcome: Outcome | None = None
    grade: Grade | None = None
    reward: float | None = None
    message: str = ""

    @property
    def phase(self) -> TaskPhase:
        if self.grade is not None:
            return TaskPhase.FINISHED
        if self.ended is not None:
            return TaskPhase.GRADING
        if self.started is not None:
            return TaskPhase.RUNNING
        return TaskPhase.PENDING if self.released is None else TaskPhase.QUEUED


@dataclass
class PodRecord:
    cursor: int = 0
    latest: float = 0.0
    node: str = ""
    agent_has_run: bool = False
    lost: e.SandboxLost | None = None
    finished: bool = False


@dataclass
class TrialRecord:
    header: e.Opened
    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    pods: defaultdict[str, PodRecord] = field(default_factory=lambda: defaultdict(PodRecord))
    phases: Counter[TaskPhase] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    latest: float = 0.0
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

    def apply(self, event: e.Event) -> list[str]:
        """Takes in one event, and returns the tasks that it changed."""
        self.latest = max(self.latest, event.at)
        if event.pod:
            self._apply_to_pod(self.pods[event.pod], event)
        match event:
            case e.Scheduled():
                self.tasks[event.task] = TaskRecord(
                    event.task, event.due, max(event.due, event.at), event.arrival
                )
                self.phases[TaskPhase.PENDING] += 1
                return [event.task]
            case e.Released() | e.Admitted() | e.Started() | e.Ended() | e.Graded() | e.Vacated():
                task = self.tasks[event.task]
                self.phases[task.phase] -= 1
                _apply_to_task(task, event)
                self.phases[task.phase] += 1
                return [task.id]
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
                    return self._void(event)
        return []

    def _apply_to_pod(self, pod: PodRecord, event: e.Event) -> None:
        pod.cursor = max(pod.cursor, event.seq)
        pod.latest = max(pod.latest, event.at)
        match event:
            case e.SandboxReady():
                pod.node = event.node
                self.is_measured &= event.readings != "none"
            case e.Started():
                pod.agent_has_run = True
            case e.Sampled():
                self.usage.add(event)
            case e.Ended() if self.header.machine.sharing is Sharing.QUOTA:
                self.usage.stop(event.pod)
            case e.Closed():
                self.usage.stop(event.pod)
            case e.SandboxLost():
                pod.lost = event
            case e.PodFinished():
                pod.finished = True

    def _void(self, abort: e.Aborted) -> list[str]:
        """A stream that lost any part is no longer the stream that was asked for, so none of it counts."""
        for task in self.tasks.values():
            task.outcome, task.grade, task.reward = Outcome.INFRASTRUCTURE_ERROR, Grade.NOT_GRADED, None
            task.message = abort.message
        self.phases = Counter({TaskPhase.FINISHED: len(self.tasks)})
        return list(self.tasks)


def _apply_to_task(task: TaskRecord, event: e.Event) -> None:
    match event:
        case e.Released():
            task.released = event.at
        case e.Admitted():
            task.admitted = event.at
        case e.Started():
            task.started = event.at
        case e.Vacated():
            task.vacated = True
        case e.Ended():
            task.ended, task.outcome, task.message = event.at, event.outcome, event.message
            # A task that nobody touched is not graded, so it cannot pass by luck.
            if task.started is None:
                task.grade = Grade.NOT_GRADED
                task.reward = None if event.outcome is Outcome.CANCELLED else 0.0
        case e.Graded():
            task.grade, task.reward = event.grade, event.reward
            task.outcome = event.outcome or task.outcome
            task.message = "; ".join(filter(None, [task.message, event.message]))
