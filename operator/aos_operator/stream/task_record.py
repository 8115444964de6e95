"""Folds one task's events into a `TaskRecord`."""

from dataclasses import dataclass, field
from typing import TypeGuard, get_args

from aos_operator.stream import events as e
from aos_operator.stream.terms import (
    Cause,
    Grade,
    Outcome,
    TaskPhase,
)

Decision = e.Admitted | e.Held | e.Paused | e.Resumed | e.Delivered
TaskEvent = (
    e.Released
    | e.Admitted
    | e.Held
    | e.Paused
    | e.Resumed
    | e.Started
    | e.Delivered
    | e.Returned
    | e.Ended
    | e.UsageMeasured
    | e.ArtifactsKept
    | e.GradingStarted
    | e.Graded
    | e.ControlGraded
    | e.LeftOut
    | e.PodDiscarded
    | e.Vacated
)
_TASK_EVENTS = frozenset(get_args(TaskEvent))
# Looking up a member is slow in Python 3.11, and a replay asks for two phases at every event.
_PENDING, _QUEUED, _RUNNING, _GRADING, _FINISHED = TaskPhase


def is_task_event(event: e.Event) -> TypeGuard[TaskEvent]:
    return type(event) in _TASK_EVENTS


@dataclass
class TaskRecord:
    """One task in one try. Times are seconds on the trial's clock, and None until they have happened."""

    id: str
    due: float
    known_due: float  # when the operator could first release it: after `due` if it was created overdue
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
    artifacts: tuple[e.ArtifactsKept, ...] = ()
    pod: str = ""  # the latest pod in which its agent or its grader started
    grading_started: float | None = None
    delivery: e.Delivered | None = None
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
        return cls(event.task, event.due, max(event.due, event.at), event.arrival)

    @property
    def phase(self) -> TaskPhase:
        if self.grade is not None:
            return _FINISHED
        if self.ended is not None:
            return _GRADING
        if self.started is not None:
            return _RUNNING
        return _PENDING if self.released is None else _QUEUED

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
        match event:  # The commonest events come first.
            case e.Released():
                self.released = event.at
            case e.Admitted():
                self.admitted = event.at
                self.decisions += [event] if event.reason else []
            case e.Started():
                self.started, self.pod = event.at, event.pod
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
            case e.Held() | e.Paused() | e.Resumed():
                self.decisions.append(event)
            case e.Delivered():
                self.delivery = event
                self.decisions.append(event)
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
