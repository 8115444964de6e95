"""The queue of one stream, as a state machine with no clock of its own.

Facts come in as events through `apply`. Decisions come out of `advance` as events too, already applied, for
the caller to journal and carry out. Applying a journal to a new queue therefore restores it.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice, takewhile

from aos_operator.stream.events import (
    Admitted,
    Closed,
    Ended,
    Event,
    Graded,
    Held,
    LeftOut,
    Paused,
    Released,
    Resumed,
    Returned,
    Sampled,
    SandboxLost,
    Scheduled,
    Sealed,
    Started,
    Vacated,
)
from aos_operator.stream.policies.policy import Admit, Hold, Pause, Policy, TaskInfo, View
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.task_use import Reading, TaskMeters
from aos_operator.stream.terms import ZERO_SIZE, CloseReason, Grade, Outcome, Size

_CLOSE_DESCRIPTIONS = {
    CloseReason.ALL_ENDED: "the time limit",
    CloseReason.TIME_LIMIT: "the time limit",
    CloseReason.MEMORY_OVERRUN: "the machine ran out of memory",
    CloseReason.SANDBOX_LOST: "the sandbox was lost",
    CloseReason.BUDGET_EXHAUSTED: "the trial's budget was used up",
    CloseReason.AGENT_EXITED: "the agent exited",
}
_OUTCOME_OF_UNFINISHED = {
    CloseReason.TIME_LIMIT: (Outcome.TIMED_OUT, "the agent was stopped at the time limit"),
    CloseReason.MEMORY_OVERRUN: (Outcome.OUT_OF_MEMORY, ""),
    CloseReason.BUDGET_EXHAUSTED: (Outcome.BUDGET_EXHAUSTED, "the trial's budget was used up"),
    CloseReason.AGENT_EXITED: (Outcome.GAVE_UP, ""),
}


def cut_off(task: str, at: float, reason: CloseReason, message_override: str) -> Iterator[Ended | Graded]:
    """Yields the events that end a task which was still running when the stream closed."""
    outcome, message = _OUTCOME_OF_UNFINISHED[reason]
    yield Ended(at=at, task=task, outcome=outcome, message=message_override or message)
    if reason is CloseReason.MEMORY_OVERRUN:
        yield Graded(at=at, task=task, grade=Grade.NOT_GRADED, reward=0.0)


def loss_outcome(loss: SandboxLost) -> tuple[Outcome, str]:
    """Returns what a task gets if its agent caused the loss of its container.

    Nothing in a container can signal its supervisor. So an agent can only starve it, or run it out of memory.
    """
    if loss.exited:
        return Outcome.OUT_OF_MEMORY, "the kernel killed the whole sandbox at its memory limit"
    return Outcome.SANDBOX_BROKEN, loss.message


def destroyed_result(
    task: str, at: float, outcome: Outcome, message: str, *, in_grading: bool = False
) -> Graded:
    """Returns the result of a task whose files the agent destroyed, perhaps through the grader."""
    if in_grading:
        return Graded(
            at=at, task=task, grade=Grade.GRADER_ERROR, reward=None, message=f"during grading, {message}"
        )
    return Graded(at=at, task=task, grade=Grade.NOT_GRADED, reward=0.0, message=message, outcome=outcome)


def never_started(task: str, at: float, reason: CloseReason) -> Ended:
    message = f"not started before {_CLOSE_DESCRIPTIONS[reason]}"
    return Ended(at=at, task=task, outcome=Outcome.NEVER_STARTED, message=message)


def exclusion_events(
    task: TaskRecord, at: float, reason: str, message: str, *, permanent: bool
) -> Iterator[Event]:
    """Yields the events that exclude a task from scoring, and that end it if it has not ended."""
    yield LeftOut(at=at, task=task.id, reason=str(reason), message=message, permanent=permanent)
    if task.ended is None:
        yield Ended(at=at, task=task.id, outcome=Outcome.INFRASTRUCTURE_ERROR, message=message)


def never_released(
    task: str, due: float, at: float, reason: CloseReason, last_due: float | None, time_limit: float
) -> Ended:
    """Returns the event that ends a task which had not yet arrived when the stream closed."""
    if last_due is not None and due > last_due:
        return Ended(at=at, task=task, outcome=Outcome.CANCELLED, message="due after the arrival marked last")
    if due >= time_limit:
        message = f"due at {due:g}s, which is not within the time limit"
        return Ended(at=at, task=task, outcome=Outcome.NEVER_STARTED, message=message)
    return never_started(task, at, reason)


class Queue:
    def __init__(self, policy: Policy, machine: Size, time_limit: float) -> None:
        self._policy = policy
        self._time_limit = time_limit
        self._free = machine
        self._last_due: float | None = None
        self._scheduled: dict[str, Scheduled] = {}
        # Dicts serve as ordered sets. A task that has not ended is in exactly one of these three.
        self._pending: dict[str, None] = {}  # not yet released
        self._waiting: dict[str, None] = {}  # released, and not yet admitted
        self._active: dict[str, float] = {}  # admitted, with the time of admission
        self._paused: set[str] = set()
        self._holding: set[str] = set()  # active, or ended and still holding a reservation
        self._journalled_holds: set[tuple[str, str]] = set()
        self._pending_is_sorted = True
        self._task_info: dict[str, TaskInfo] = {}
        self._meters = TaskMeters()
        self._task_in_pod: dict[str, str] = {}  # on a Quota machine
        self.close_reason: CloseReason | None = None

    @property
    def active(self) -> list[str]:
        return list(self._active)

    @property
    def paused(self) -> Collection[str]:
        return self._paused

    def oldest_waiting(self) -> str | None:
        return next(iter(self._waiting), None)

    def next_wake(self) -> float:
        """Returns when to call `advance` again if no event comes first."""
        return min(self._next_due(), self._time_limit)

    def to_prewarm(self, slots: int, extra: int) -> list[str]:
        """Returns the next tasks to get pods: those with a free slot that fit, plus `extra` more."""
        if self.close_reason is not None:
            return []
        last_due = min(math.inf if self._last_due is None else self._last_due, self._time_limit)
        pending = takewhile(lambda task: self._scheduled[task].due <= last_due, self._by_due())
        upcoming, free = chain(self._waiting, pending), self._free
        tasks: list[str] = []
        for task in upcoming:
            reserves = self._scheduled[task].reserves
            if len(self._active) + len(tasks) >= slots or not reserves.fits_in(free):
                return tasks + list(islice(chain([task], upcoming), extra))
            tasks.append(task)
            free -= reserves
        return tasks

    def apply(self, event: Event) -> None:
        """Updates the queue with one event. Events that do not concern it are ignored."""
        match event:
            case Scheduled(task=task) if task not in self._scheduled:
                self._scheduled[task] = event
                self._pending[task] = None
                self._pending_is_sorted = False
            case Sealed(last_due=last_due):
                self._last_due = last_due
            case Released(task=task):
                del self._pending[task]
                self._waiting[task] = None
                scheduled = self._scheduled[task]
                self._task_info[task] = TaskInfo(len(self._task_info), event.at, scheduled.reserves)
            case Admitted(task=task):
                del self._waiting[task]
                self._active[task] = event.at
                self._holding.add(task)
                self._free -= self._scheduled[task].reserves
                self._meters.start(task, event.at)
            case Started(task=task, pod=pod) if self._scheduled[task].reserves != ZERO_SIZE:
                self._task_in_pod[pod] = task
            case Returned(task=task):
                del self._active[task]
                self._meters.stop(task)
                self._holding.discard(task)
                self._free += self._scheduled[task].reserves
                self._waiting = dict.fromkeys(
                    sorted([*self._waiting, task], key=lambda it: self._task_info[it].release_index)
                )
            case Ended(task=task):
                for stage in (self._pending, self._waiting, self._active):
                    stage.pop(task, None)
                self._meters.stop(task)
                if self._scheduled[task].reserves == ZERO_SIZE:
                    self._holding.discard(task)
                self._paused.discard(task)
            case Paused(task=task):
                self._paused.add(task)
            case Resumed(task=task):
                self._paused.discard(task)
            case Sampled():
                owner = self._task_in_pod.get(event.pod)
                self.apply_sample(
                    event, {owner: Reading(event.cpu_seconds, event.memory_bytes)} if owner else {}
                )
            case Vacated(task=task):
                self._holding.discard(task)
                self._free += self._scheduled[task].reserves
            case Closed(reason=reason):
                self.close_reason = reason

    def apply_sample(self, sample: Sampled, by_task: Mapping[str, Reading]) -> None:
        """Applies a sample together with the tasks' own readings, of which it is the sum."""
        self._meters.add(sample.at, by_task)
        self._policy.take_reading(self._view(sample.at), sample.cpu_seconds, sample.memory_bytes)

    def advance(self, now: float) -> list[Event]:
        """Releases what is due, admits what the policy allows, and closes the stream when it is over."""
        if self.close_reason is not None:
            return []
        now = min(now, self._time_limit)
        decisions = self._release(now)
        if self._has_all_ended():
            return decisions + self.close(now, CloseReason.ALL_ENDED)
        if now >= self._time_limit:
            return decisions + self.close(now, CloseReason.TIME_LIMIT)
        return decisions + self._regulate(now) + self._admit(now)

    def close(self, now: float, reason: CloseReason) -> list[Event]:
        """Ends every task that was not admitted. The caller stops the active ones and reports their end."""
        if self.close_reason is not None:
            return []
        events: list[Event] = [Closed(at=now, reason=reason)]
        events += [never_started(task, now, reason) for task in self._waiting]
        events += [
            never_released(task, self._scheduled[task].due, now, reason, self._last_due, self._time_limit)
            for task in self._by_due()
        ]
        return [self._decide(event) for event in events]

    def _release(self, now: float) -> list[Event]:
        released = []
        while (due := self._next_due()) <= now and due < self._time_limit:
            released.append(self._decide(Released(at=now, task=next(self._by_due()))))
        return released

    def _view(self, now: float) -> View:
        return View(
            now,
            self._waiting.keys(),
            self._active,
            self._paused,
            self._holding,
            self._task_info,
            self._free,
            self._meters.use,
        )

    def _regulate(self, now: float) -> list[Event]:
        return [
            self._decide(
                (Paused if isinstance(it, Pause) else Resumed)(at=now, task=it.task, reason=it.reason)
            )
            for it in self._policy.regulate(self._view(now))
        ]

    def _admit(self, now: float) -> list[Event]:
        decisions: list[Event] = []
        while self._waiting:
            view = self._view(now)
            choice = self._policy.pick(view)
            if isinstance(choice, Hold) and (view.oldest, choice.cause) not in self._journalled_holds:
                self._journalled_holds.add((view.oldest, choice.cause))
                decisions.append(Held(at=now, task=view.oldest, reason=choice.reason))
            # The queue checks the reservation itself, so that no policy can overfill the machine.
            if not isinstance(choice, Admit) or not self._task_info[choice.task].reserves.fits_in(self._free):
                break
            decisions.append(self._decide(Admitted(at=now, task=choice.task, reason=choice.reason)))
        return decisions

    def _has_all_ended(self) -> bool:
        if self._last_due is None or self._waiting or self._active:
            return False
        return self._next_due() >= self._time_limit

    def _next_due(self) -> float:
        due = self._scheduled[next(self._by_due())].due if self._pending else math.inf
        return math.inf if self._last_due is not None and due > self._last_due else due

    def _by_due(self) -> Iterator[str]:
        if not self._pending_is_sorted:
            # The sort is stable: tasks due together keep the order in which they were scheduled.
            self._pending = dict.fromkeys(sorted(self._pending, key=lambda task: self._scheduled[task].due))
            self._pending_is_sorted = True
        return iter(self._pending)

    def _decide(self, event: Event) -> Event:
        """Applies one of the queue's own decisions, and returns it."""
        self.apply(event)
        return event
