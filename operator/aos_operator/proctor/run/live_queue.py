"""Drives the pure queue of stream/queue.py with the pod's real clock, and journals every event."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.protocol.messages import Begin, Offer
from aos_operator.stream.events import Admitted, Ended, Event, Sampled, Scheduled
from aos_operator.stream.policies import build_policy
from aos_operator.stream.queue import Queue, cut_off, never_started
from aos_operator.stream.task_record import TaskRecord, is_task_event
from aos_operator.stream.task_use import Reading
from aos_operator.stream.terms import CloseReason, Sharing
from aos_operator.timing import Clock, Signal


class LiveQueue:
    def __init__(self, journal: PodJournal, assignment: Assignment, settings: Begin, clock: Clock) -> None:
        self._journal = journal
        self._assignment = assignment
        self._time_limit = settings.time_limit
        sharing = Sharing.POD if settings.pod_limits else Sharing.CONTAINER
        policy = self.policy = build_policy(settings.policy, settings.size, sharing, settings.time_limit)
        self._queue = Queue(policy, settings.size, settings.time_limit)
        self._closed_at = 0.0
        self._close_message = ""
        self.clock = clock
        self.offers = assignment.offers
        self.changed = assignment.changed
        self.tasks: dict[str, TaskRecord] = {}
        self.prepared_instructions: dict[str, str] = {}
        self.out_of_budget: defaultdict[str, Signal] = defaultdict(Signal)  # by task
        self.ended: defaultdict[str, Signal] = defaultdict(Signal)  # by task
        self.on_admitted: Callable[[Offer], None] = lambda _: None  # called when the policy admits a task

    @property
    def close_reason(self) -> CloseReason | None:
        return self._queue.close_reason

    @property
    def is_closed(self) -> bool:
        return self.close_reason is not None

    @property
    def has_one_task(self) -> bool:
        """Whether the pod has a single task, and will get no more."""
        return len(self.offers) == 1 and self._assignment.is_sealed

    @property
    def paused(self) -> Collection[str]:
        return self._queue.paused

    def apply_sample(self, sample: Sampled, by_task: Mapping[str, Reading]) -> None:
        self._queue.apply_sample(sample, by_task)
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
        """Bring the queue up to the current time, and act on its decisions."""
        if self.is_closed:
            return
        self._take_assigned_tasks()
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
        """Admit a waiting task that a manager agent has claimed."""
        return self.report(Admitted(at=self.clock.now(), task=task))

    def report(self, event: Event) -> bool:
        """Apply and journal an event. Return False, and ignore it, if the queue is closed.

        An event past the time limit is ignored too, even if `run_until_closed` has not yet woken up. So is a
        task's second ending.
        """
        if self.is_closed or event.at >= self._time_limit:
            return False
        if isinstance(event, Ended) and self.tasks[event.task].ended is not None:
            return False
        self._queue.apply(event)
        self._record([event])
        return True

    def close(self, reason: CloseReason, message: str = "") -> None:
        if self.is_closed:
            return
        self._take_assigned_tasks()
        self._closed_at = min(self.clock.now(), self._time_limit)
        if self._closed_at >= self._time_limit:
            reason, message = CloseReason.TIME_LIMIT, ""
        self._close_message = message
        self._record(self._queue.close(self._closed_at, reason))

    def end_unfinished_tasks(self) -> list[Offer]:
        """End the tasks that were active when the queue closed.

        Return the tasks to grade, in starting order.
        """
        at, reason = self._closed_at, self.close_reason
        assert reason is not None
        for task in self._queue.active:
            if self.tasks[task].started is None:
                self._record([never_started(task, at, reason)])
                continue
            self._record(cut_off(task, at, reason, self._close_message))
        ungraded = (task for task in self.tasks.values() if task.grade is None)
        return [self.offers[task.id] for task in sorted(ungraded, key=lambda task: task.started or 0.0)]

    def _take_assigned_tasks(self) -> None:
        for event in self._assignment.take_events():
            self._queue.apply(event)
            if isinstance(event, Scheduled):
                self.tasks[event.task] = TaskRecord.of(event)

    def _record(self, events: Iterable[Event]) -> None:
        for event in events:
            self._journal.add(event)
            if is_task_event(event):
                self.tasks[event.task].apply(event)
            if isinstance(event, Ended):
                self.ended[event.task].set(event.message)
            self.changed.notify()
