"""The pod's queue on its real clock. Every change is journalled, and none is taken after the close."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.protocol.messages import Begin, Offer
from aos_operator.stream.events import Admitted, Event, Sampled, Scheduled
from aos_operator.stream.policies import build_policy
from aos_operator.stream.queue import Queue, cut_off, never_started
from aos_operator.stream.record import TASK_EVENTS, TaskRecord
from aos_operator.stream.terms import CloseReason, Sharing
from aos_operator.timing import Clock, Signal


class LiveQueue:
    def __init__(self, journal: PodJournal, assignment: Assignment, rules: Begin, clock: Clock) -> None:
        self._journal = journal
        self._assignment = assignment
        self._time_limit = rules.time_limit
        policy = build_policy(rules.policy, rules.size, Sharing.CONTAINER, rules.time_limit)
        self._queue = Queue(policy, rules.size, rules.time_limit)
        self._closed_at = 0.0
        self._why_closed = ""
        self.clock = clock
        self.offers = assignment.offers
        self.changed = assignment.changed
        self.tasks: dict[str, TaskRecord] = {}
        self.prepared_instructions: dict[str, str] = {}
        self.out_of_budget: defaultdict[str, Signal] = defaultdict(Signal)  # by task
        self.on_admitted: Callable[[Offer], None] = lambda _: None  # for the policy's admissions

    @property
    def close_reason(self) -> CloseReason | None:
        return self._queue.close_reason

    @property
    def is_closed(self) -> bool:
        return self.close_reason is not None

    @property
    def paused(self) -> Collection[str]:
        return self._queue.paused

    def take_reading(self, sample: Sampled) -> None:
        self._queue.apply(sample)
        self.changed.notify()

    def instruction(self, task: str) -> str:
        return self.prepared_instructions.get(task, self.offers[task].definition.steps[0].instruction)

    def oldest_waiting(self) -> str | None:
        return self._queue.oldest_waiting()

    async def run_until_closed(self) -> None:
        self.advance()
        while not self.is_closed:
            await self.changed.wait(self._queue.next_wake() - self.clock.now())
            self.advance()

    def advance(self) -> None:
        if self.is_closed:
            return
        for event in self._assignment.news():
            self._queue.apply(event)
            if isinstance(event, Scheduled):
                self.tasks[event.task] = TaskRecord.of(event)
        if self._assignment.allowance.is_trial_used_up:
            self.close(CloseReason.BUDGET_EXHAUSTED)
            return
        self._closed_at = min(self.clock.now(), self._time_limit)
        decisions = self._queue.advance(self._closed_at)
        self._record(decisions)
        for event in decisions:
            if isinstance(event, Admitted):
                self.on_admitted(self.offers[event.task])

    def admit(self, task: str) -> bool:
        """For a waiting task that the agent claims."""
        return self.report(Admitted(at=self.clock.now(), task=task))

    def report(self, event: Event) -> bool:
        """Whether it was taken. The limit holds even if `run_until_closed` has yet to wake."""
        if self.is_closed or event.at >= self._time_limit:
            return False
        self._queue.apply(event)
        self._record([event])
        return True

    def close(self, reason: CloseReason, why: str = "") -> None:
        if self.is_closed:
            return
        self._closed_at = min(self.clock.now(), self._time_limit)
        if self._closed_at >= self._time_limit:
            reason, why = CloseReason.TIME_LIMIT, ""
        self._why_closed = why
        self._record(self._queue.close(self._closed_at, reason))

    def cut_off(self) -> list[Offer]:
        """Ends what was unfinished at the close. Returns the tasks to grade, first started first."""
        at, reason = self._closed_at, self.close_reason
        assert reason is not None
        for task in self._queue.active:
            if self.tasks[task].started is None:
                self._record([never_started(task, at, reason)])
                continue
            self._record(cut_off(task, at, reason, self._why_closed))
        ungraded = (task for task in self.tasks.values() if task.grade is None)
        return [self.offers[task.id] for task in sorted(ungraded, key=lambda task: task.started or 0.0)]

    def _record(self, events: Iterable[Event]) -> None:
        for event in events:
            self._journal.add(event)
            if isinstance(event, TASK_EVENTS):
                self.tasks[event.task].apply(event)
            self.changed.notify()
