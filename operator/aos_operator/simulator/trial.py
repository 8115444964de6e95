"""Simulates one trial by jumping from change to change, using the real queue and policy."""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from aos_operator.planning.sandboxes import memory_limit
from aos_operator.simulator.machine import Job, Machine, SampleSchedule
from aos_operator.simulator.profile import Profile
from aos_operator.stream import events as e
from aos_operator.stream.policies import ALONE, PolicyKind, build_policy
from aos_operator.stream.queue import Queue, cut_off, never_started
from aos_operator.stream.task_use import Reading
from aos_operator.stream.terms import SAMPLE_PERIOD, CloseReason, Grade, MemoryOverrun, Outcome, Sharing, Size

POD = "simulated"
_EPSILON = 1e-6
# How long a real agent may keep running after its timeout, while it is being stopped.
_STOP_DELAY_SECONDS = 1.0


class SimulatedTask(NamedTuple):
    scheduled: e.Scheduled
    profile: Profile
    size: Size  # of its sandbox
    timeout: float


class Prewarming(NamedTuple):
    """How a Quota stream starts its pods."""

    pod_start: float
    slots: int
    extra_pods: int


class TrialSimulator:
    def __init__(
        self, header: e.Opened, tasks: Mapping[str, SimulatedTask], prewarming: Prewarming | None
    ) -> None:
        self._header = header
        self._tasks = tasks
        settings, machine = header.policy or ALONE, header.machine
        self._is_quota = machine.sharing is Sharing.QUOTA
        self._prewarming = prewarming
        self._ready_at: dict[str, float] = {}  # when each task's pod is set up
        policy = self.policy = build_policy(settings, machine.size, machine.sharing, header.time_limit)
        self._queue = Queue(policy, machine.size, header.time_limit)
        self._machine = Machine(math.inf if self._is_quota else machine.size.cores)
        policy_uses_samples = settings.is_custom or (
            settings.kind is PolicyKind.ADAPTIVE and not self._is_quota
        )
        self._reads_tasks = policy_uses_samples and machine.sharing is not Sharing.CONTAINER
        self._sampling = SampleSchedule(
            machine.size.memory_bytes,
            header.time_limit,
            policy_uses_samples=policy_uses_samples,
            is_custom=settings.is_custom,
        )
        self._timers: list[tuple[float, int, str, type[e.Started | e.Vacated]]] = []
        self._now = 0.0
        self._events: list[e.Event] = [header]

    def run(self, answer: Callable[[], bool] = lambda: False) -> list[e.Event]:
        """Runs the trial to its end, and returns its journal.

        `answer` answers a Custom policy's question, which takes no time here, and says whether it had one.
        """
        scheduled = [task.scheduled for task in self._tasks.values()]
        self._emit(*scheduled, e.Sealed(at=0, last_due=max(it.due for it in scheduled)))
        self._events.append(e.ClockStarted(at=0, unix_time=0))
        unused = dict.fromkeys(self._tasks if self._reads_tasks else (), Reading(0.0, 0))
        self._queue.apply_sample(self._sample(), unused)
        self._ready_at = dict.fromkeys(self._to_prewarm(), 0.0)
        while True:
            self._apply_decisions(self._queue.advance(self._now))
            if self._queue.close_reason:
                break
            if not answer():
                self._step()
        self._cut_off(self._queue.close_reason)
        self._sample()
        return [*self._events, e.Finished(at=self._timestamp)]

    @property
    def _timestamp(self) -> float:
        return round(self._now, 4)

    def _step(self) -> None:
        """Advances the clock to the next change or sample, whichever comes first."""
        machine, jobs = self._machine, self._machine.jobs
        machine.share_cores()
        next_change = min(
            self._queue.next_wake(),
            self._timers[0][0] if self._timers else math.inf,
            self._now + machine.seconds_to_change(),
            self._now + min([self._seconds_to_limit(*it) for it in jobs.items()], default=math.inf),
        )
        is_waiting = self._queue.oldest_waiting() is not None or bool(self._queue.paused)
        next_sample = self._sampling.next_time(self._now, next_change, machine, is_waiting=is_waiting)
        until = max(self._now, min(next_change, next_sample))
        machine.run_for(until - self._now)
        self._now = until
        if next_sample <= until:
            self._queue.apply_sample(self._sample(), self._readings_by_task())
        self._check_memory()
        if next_change <= until and not self._queue.close_reason:
            self._handle_changes()

    def _handle_changes(self) -> None:
        """Ends the phases and tasks that are due, and fires the timers that are due."""
        memory_before = self._machine.memory
        for task, job in list(self._machine.jobs.items()):
            settings = self._tasks[task]
            if self._is_quota and job.memory > settings.size.memory_bytes:
                self._end(task, Outcome.OUT_OF_MEMORY, 0.0, "it passed its own memory limit")
            elif job.advance_phase() and job.has_ended:
                self._end(task, settings.profile.outcome, settings.profile.reward)
            elif job.seconds_run >= settings.timeout - _EPSILON:
                # If the recorded trial also timed out at about this point, its grade still applies.
                is_as_recorded = (
                    settings.profile.outcome is Outcome.TIMED_OUT and job.work_left < _STOP_DELAY_SECONDS
                )
                reward = settings.profile.reward if is_as_recorded else 0.0
                self._end(
                    task, Outcome.TIMED_OUT, reward, f"it reached its own timeout of {settings.timeout:g}s"
                )
        while self._timers and self._timers[0][0] <= self._now:
            _, _, task, kind = heapq.heappop(self._timers)
            if kind is e.Started and self._now >= self._header.time_limit:
                continue
            if kind is e.Started:
                self._machine.jobs[task] = Job(self._tasks[task].profile.phases, self._tasks[task].size.cores)
                self._machine.jobs[task].is_paused = task in self._queue.paused
            self._emit(kind(at=self._timestamp, task=task))
        if self._sampling.note_change(self._now) and self._machine.memory != memory_before:
            self._sample(after=0.001)

    def _check_memory(self) -> None:
        """Enforces the shared machine's memory, as a real proctor and kernel would.

        The machine's size is checked only on the sampling grid. In between, only the container's limit
        applies.
        """
        machine, jobs = self._header.machine, self._machine.jobs
        is_tick = self._now % SAMPLE_PERIOD == 0
        limit = machine.size.memory_bytes if is_tick else memory_limit(machine.size, machine.memory_overrun)
        if self._is_quota or round(self._machine.memory) <= limit:
            return
        # The kernel kills a whole container, which on a Container machine has every task.
        if machine.memory_overrun is MemoryOverrun.FORFEIT or machine.sharing is Sharing.CONTAINER:
            self._events += self._queue.close(self._timestamp, CloseReason.MEMORY_OVERRUN)
        else:
            largest = max(jobs, key=lambda it: jobs[it].memory)
            self._end(largest, Outcome.OUT_OF_MEMORY, 0.0, "it was the largest when memory ran out")

    def _seconds_to_limit(self, task: str, job: Job) -> float:
        """Returns the time until a task reaches its own timeout or, under Quota, its memory limit."""
        settings = self._tasks[task]
        to_timeout = math.inf if job.is_paused else settings.timeout - job.seconds_run
        if self._is_quota and job.growth > 0:
            return min(to_timeout, (settings.size.memory_bytes + 1 - job.memory) / job.growth + _EPSILON)
        return to_timeout

    def _apply_decisions(self, decisions: Sequence[e.Event]) -> None:
        self._events += decisions
        for it in decisions:
            if isinstance(it, e.Admitted):
                self._set_timer(self._seconds_to_start(it.task), it.task, e.Started)
            elif isinstance(it, e.Paused | e.Resumed) and (job := self._machine.jobs.get(it.task)):
                job.is_paused = isinstance(it, e.Paused)
                self._sampling.note_change(self._now)
        for task in self._to_prewarm():
            self._seconds_to_start(task)

    def _to_prewarm(self) -> list[str]:
        prewarming = self._prewarming
        return self._queue.to_prewarm(prewarming.slots, prewarming.extra_pods) if prewarming else []

    def _seconds_to_start(self, task: str) -> float:
        """Returns how long a task's agent would wait if the task were admitted now.

        In a Quota stream, the first call for a task also starts its pod.
        """
        set_up = self._tasks[task].profile.set_up_seconds
        if self._prewarming is None:
            return set_up if self._header.machine.sharing is Sharing.CONTAINER else 0.0
        ready_at = self._ready_at.setdefault(task, self._now + self._prewarming.pod_start + set_up)
        return max(0.0, ready_at - self._now)

    def _end(self, task: str, outcome: Outcome, reward: float, message: str = "") -> None:
        del self._machine.jobs[task]
        self._emit(
            e.Ended(at=self._timestamp, task=task, outcome=outcome, message=message),
            e.Graded(at=self._timestamp, task=task, grade=Grade.GRADED, reward=reward),
        )
        if self._is_quota:
            self._set_timer(self._tasks[task].profile.grading_seconds, task, e.Vacated)

    def _cut_off(self, reason: CloseReason) -> None:
        """Ends the unfinished tasks with no reward, though a real grader may give partial credit."""
        for task in self._queue.active:
            if task not in self._machine.jobs:
                self._events.append(never_started(task, self._timestamp, reason))
                continue
            self._events += cut_off(task, self._timestamp, reason, "")
            if not isinstance(self._events[-1], e.Graded):
                self._events.append(e.Graded(at=self._timestamp, task=task, grade=Grade.GRADED, reward=0.0))

    def _sample(self, after: float = 0.0) -> e.Sampled:
        cpu, memory = round(self._machine.cpu_seconds, 4), round(self._machine.memory)
        sample = e.Sampled(at=round(self._now + after, 4), pod=POD, cpu_seconds=cpu, memory_bytes=memory)
        self._events.append(sample)
        return sample

    def _readings_by_task(self) -> dict[str, Reading]:
        jobs = self._machine.jobs.items() if self._reads_tasks else ()
        return {task: Reading(job.cpu_seconds, round(job.memory)) for task, job in jobs}

    def _set_timer(self, delay: float, task: str, kind: type[e.Started | e.Vacated]) -> None:
        heapq.heappush(self._timers, (self._now + delay, len(self._events), task, kind))

    def _emit(self, *events: e.Event) -> None:
        """Applies events to the queue and appends them to the journal."""
        for event in events:
            self._queue.apply(event)
        self._events += events
