"""The Adaptive policy for a Container or Pod machine, driven by samples of its CPU and memory.

`UsageEstimator` turns the samples into estimates per task, `CpuCheck` and `MemoryCheck` say whether one more
task fits, and `Measured` decides. Amounts are fractions of the machine unless a name says otherwise.
"""

import math
from collections.abc import Iterable, Sequence

from aos_operator.stream.policies.adaptive.backfill import find_backfill
from aos_operator.stream.policies.policy import Admit, Hold, Pause, Policy, Resume, View
from aos_operator.stream.terms import MIN_RATE_WINDOW_SECONDS, ZERO_SIZE, Size

# Before any samples, a task is assumed to need this much CPU, and this much memory at its peak.
_INITIAL_CPU, _INITIAL_SPIKE = 0.15, 0.3
# The initial guess weighs as much as this many tasks observed for one ramp (see `ramp_seconds`).
_GUESS_WEIGHT = 2.0
# Averages, and the guessed spike, decay over this many ramps.
_DECAY_RAMPS = 6.0
# The seen and the guessed spike are multiplied by this each time that a task ends.
_SPIKE_DECAY = 0.85
# A task that has outlasted the average is assumed to have this fraction of the average work left.
_MIN_WORK_LEFT = 0.1
_SATURATED = 0.9
# A saturated CPU hides how much more was wanted, so such a sample counts as this much demand.
_WANTED_WHEN_SATURATED = 1.5


def ramp_seconds(time_limit: float) -> float:
    """Returns how long a task may take to show its real needs.

    It follows from the time limit, which is the only hint of whether tasks are long or short.
    """
    return min(max(time_limit / 10, 1.0), 600.0)


class UsageEstimator:
    """Estimates what each task needs from samples of the whole machine.

    Every average is weighted by time, so the interval between samples does not matter.
    """

    def __init__(self, machine: Size, ramp: float) -> None:
        self._machine = machine
        self._ramp = ramp
        self._last: tuple[float, float] | None = None
        self._task_seconds = _GUESS_WEIGHT * ramp
        self._cpu_wanted = _INITIAL_CPU * self._task_seconds
        self._guessed_spike, self._seen_spike = _INITIAL_SPIKE, 0.0
        self._work_done: dict[str, float] = {}  # by task, assuming that running tasks share the CPU equally
        self._work_of_ended = 0.0
        self._ended = 0
        self.cpu = 0.0  # recent average
        self.memory = 0.0  # latest sample
        self.growth = 0.0  # of memory, per second

    @property
    def cpu_per_task(self) -> float:
        return self._cpu_wanted / self._task_seconds

    @property
    def spike(self) -> float:
        """The most memory that one task is estimated to take on top of what it usually holds."""
        return max(self._guessed_spike, self._seen_spike)

    def work_left(self, task: str) -> float:
        """Estimates a task's remaining work, in seconds of the whole CPU, from the tasks that have ended.

        It is 0 until one has ended.
        """
        usual = self._work_of_ended / self._ended if self._ended else 0.0
        return max(usual - self._work_done.get(task, 0.0), _MIN_WORK_LEFT * usual)

    def add_sample(self, at: float, cpu_seconds: float, memory_bytes: int, running: Sequence[str]) -> None:
        memory = memory_bytes / self._machine.memory_bytes
        if self._last:
            if (seconds := at - self._last[0]) < MIN_RATE_WINDOW_SECONDS:
                return
            work = max(0.0, cpu_seconds - self._last[1]) / self._machine.cores
            for task in running:
                self._work_done[task] = self._work_done.get(task, 0.0) + work / len(running)
            self._update_averages(seconds, work / seconds, len(running))
            self.growth = (memory - self.memory) / seconds
            # Tasks grow together and gradually, but each frees its memory alone and at once. So a drop
            # between two samples shows the size of one task's spike.
            self._seen_spike = max(self._seen_spike, self.memory - memory)
        self._last, self.memory = (at, cpu_seconds), memory

    def task_ended(self, task: str) -> None:
        self._work_of_ended += self._work_done.pop(task, 0.0)
        self._ended += 1
        self._seen_spike *= _SPIKE_DECAY
        self._guessed_spike *= _SPIKE_DECAY

    def _update_averages(self, seconds: float, used: float, running: int) -> None:
        self.cpu = used + (self.cpu - used) * math.exp(-4 * seconds / self._ramp)
        if running:
            span = _DECAY_RAMPS * self._ramp
            decay = math.exp(-seconds / span)
            weight, wanted = span * (1 - decay), _WANTED_WHEN_SATURATED if used >= _SATURATED else used
            self._task_seconds = self._task_seconds * decay + running * weight
            self._cpu_wanted = self._cpu_wanted * decay + wanted * weight
            self._guessed_spike *= decay


# Both CPU ceilings are over 1, because a core that idles while a task thinks costs more than a task that
# waits for a core.
_MEAN_CEILING = 1.5  # on all tasks' average demand
_RAMPING_CEILING = 2.0  # on current use, plus the demand of the tasks that are starting
# A saturated machine admits no more once it has this many more tasks than cores.
_MAX_TASKS_OVER_CORES = 4
# Near the time limit, a task that cannot finish only slows those that can. It is held if the remaining work
# needs over _USABLE_TIME of the time left, unless demand is at most _CONTENDED.
_USABLE_TIME, _CONTENDED = 0.8, 0.5


class CpuCheck:
    """Decides whether the container has enough CPU for one more task."""

    def __init__(self, usage: UsageEstimator, machine: Size, time_limit: float) -> None:
        self._usage = usage
        self._machine = machine
        self._time_limit = time_limit
        self._ramp = ramp_seconds(time_limit)

    def reason_to_hold(self, view: View, task: str) -> Hold | None:
        usage, running = self._usage, len(view.active)
        starting = [it for it, since in view.active.items() if view.now - since < self._ramp]
        is_full = (
            usage.cpu >= _SATURATED and running >= math.ceil(self._machine.cores) + _MAX_TASKS_OVER_CORES
        )
        if is_full or usage.cpu + sum(self._cpu_demand(view, it) for it in starting) > _RAMPING_CEILING:
            return Hold(
                "cpu", f"CPU is at {usage.cpu:.0%}, and {len(starting)} of {running} task(s) are starting"
            )
        mean = sum(self._cpu_demand(view, it) for it in (*view.active, task))
        # Two tasks are always allowed, since one can work while the other waits for its model.
        if mean > _MEAN_CEILING and running > 1:
            return Hold("demand", f"{running + 1} tasks would want {mean:.0%} of the CPU on average")
        backlog, left = sum(map(usage.work_left, (*view.active, task))), self._time_limit - view.now
        if backlog > left * _USABLE_TIME and mean > _CONTENDED:
            return Hold(
                "time",
                f"the tasks would need the whole CPU for about {backlog:.0f}s, with {left:.0f}s left",
            )
        return None

    def _cpu_demand(self, view: View, task: str) -> float:
        expected = view.tasks[task].expected
        return expected.millicores / self._machine.millicores if expected else self._usage.cpu_per_task


_MEMORY_CEILING = 0.95
_MEMORY_NOISE = 0.02
_MIN_RESERVE = 0.4
# A safety factor on peaks and spikes, since samples half a second apart miss their top.
_MARGIN = 1.1


class MemoryCheck:
    """Decides whether the container has enough memory for one more task, and for its active ones."""

    def __init__(self, usage: UsageEstimator, machine: Size) -> None:
        self._usage = usage
        self._bytes = machine.memory_bytes

    def projected_peak(self, view: View, task: str) -> float:
        """Estimates how high memory could go if `task` joined the active tasks."""
        usage, others = self._usage, len(view.active)
        if (peaks := self._peaks(view, [*view.active, task])) is not None:
            return max(peaks, usage.memory + (self._peaks(view, [task]) or 0))
        # Spikes seldom coincide, so the headroom for them grows more slowly than the number of tasks.
        some_spike = usage.memory + usage.spike * (1 + math.sqrt(others))
        all_spike = max(usage.memory + usage.spike, (others + 1) * _MARGIN * usage.spike)
        return min(some_spike, all_spike)

    def reserve(self, view: View) -> float | None:
        """Returns the memory to keep free so that the oldest task can finish.

        None means that no reserve is needed: the tasks' peaks are known, fit, and have not been exceeded.
        """
        peaks = self._peaks(view, view.active)
        if peaks is not None and self._usage.memory <= peaks + _MEMORY_NOISE <= 1:
            return None
        return max(_MIN_RESERVE, _MARGIN * self._usage.spike)

    def smaller_task(self, view: View) -> str | None:
        """Returns a younger task that fits where the oldest does not. This needs known peaks."""

        def size_of(task: str) -> Size:
            peak = self._peaks(view, [task])
            return Size(0, int(self._bytes * (1 if peak is None else peak)))

        if self._peaks(view, [*view.active, view.oldest]) is None:
            return None
        capacity = Size(0, int(self._bytes * _MEMORY_CEILING))
        task = find_backfill(view, size_of, capacity - sum(map(size_of, view.active), ZERO_SIZE), capacity)
        return task if task and self.projected_peak(view, task) <= _MEMORY_CEILING else None

    def _peaks(self, view: View, tasks: Iterable[str]) -> float | None:
        """Returns the sum of the tasks' expected memory peaks, or None if any is unknown."""
        total = 0
        for task in tasks:
            if (expected := view.tasks[task].expected) is None:
                return None
            total += expected.memory_bytes
        return _MARGIN * total / self._bytes


# The time from one sample until a pause decided at the next sample takes effect.
_REACTION_SECONDS = 0.75


class Measured(Policy):
    """Admits tasks while the samples show free capacity, and pauses tasks when memory runs short.

    The oldest task is never paused, and an idle machine always admits a task, so none starves.
    """

    def __init__(self, machine: Size, time_limit: float) -> None:
        self._usage = UsageEstimator(machine, ramp_seconds(time_limit))
        self._cpu = CpuCheck(self._usage, machine, time_limit)
        self._memory = MemoryCheck(self._usage, machine)
        self._active: set[str] = set()
        self._baseline_memory = 0.0  # the lowest since the last pause or resume
        self._has_new_sample = False

    def take_reading(self, view: View, cpu_seconds: float, memory_bytes: int) -> None:
        running = [task for task in view.active if task not in view.paused]
        self._usage.add_sample(view.now, cpu_seconds, memory_bytes, running)
        self._baseline_memory = min(self._baseline_memory, self._usage.memory)
        self._has_new_sample = True

    def pick(self, view: View) -> Admit | Hold:
        task, usage = view.oldest, self._usage
        if not view.active:
            return Admit(task, "nothing else is running")
        if view.paused:
            return Hold("paused", f"{len(view.paused)} task(s) are paused for memory")
        if self._memory.projected_peak(view, task) > _MEMORY_CEILING:
            task = self._memory.smaller_task(view) or task
        peak = self._memory.projected_peak(view, task)
        memory = f"memory is at {usage.memory:.0%}, and could reach {peak:.0%}"
        if peak > _MEMORY_CEILING:
            return Hold("memory", memory)
        note = "" if task == view.oldest else "; an older task does not fit"
        reason = f"CPU is at {usage.cpu:.0%} with {len(view.active)} running; {memory}{note}"
        return self._cpu.reason_to_hold(view, task) or Admit(task, reason)

    def regulate(self, view: View) -> Sequence[Pause | Resume]:
        for task in sorted(self._active - view.active.keys()):
            self._usage.task_ended(task)
        self._active = set(view.active)
        decisions: Sequence[Pause | Resume] = ()
        if (oldest := next(iter(view.active), "")) in view.paused:
            decisions = [Resume(oldest, "it is now the oldest")]
        elif self._has_new_sample:
            decisions = self._react_to_sample(view)
        self._has_new_sample = False
        if decisions:
            self._baseline_memory = self._usage.memory
        return decisions

    def _react_to_sample(self, view: View) -> Sequence[Pause | Resume]:
        """Pauses all tasks but the oldest if memory is about to run out, and later resumes them one by one.

        All are paused because a sample does not show which task is growing.
        """
        usage, reserve = self._usage, self._memory.reserve(view)
        if reserve is None or usage.memory + max(0.0, usage.growth) * _REACTION_SECONDS + reserve <= 1:
            return [
                Resume(it, f"memory is at {usage.memory:.0%}") for it in view.active if it in view.paused
            ][:1]
        if usage.growth <= 0 or usage.memory < self._baseline_memory + _MEMORY_NOISE:
            return ()
        reason = (
            f"memory is at {usage.memory:.0%} and rising, and {reserve:.0%} is reserved for the oldest task"
        )
        return [Pause(it, reason) for it in reversed(list(view.active)[1:]) if it not in view.paused]
