import math
from collections.abc import Iterable, Sequence

from aos_operator.stream.policies.adaptive.backfill import overtaker
from aos_operator.stream.policies.policy import Admit, Hold, Pause, Policy, Resume, View
from aos_operator.stream.terms import MIN_RATE_WINDOW_SECONDS, ZERO_SIZE, Size

# Until readings say otherwise, a task is taken to need this much.
_FIRST_CPU, _FIRST_SPIKE = 0.15, 0.3
# The first guess weighs as much as this many tasks that were watched for one ramp.
_GUESS_WEIGHT = 2.0
# Averages, and the guess at a spike, fade over this many ramps.
_FADING = 6.0
# How much of a spike, seen or guessed, is still believed each time that a task has ended.
_SPIKE_KEPT = 0.85
# Of the usual work, for a task that has done more than that already.
_LEAST_LEFT = 0.1
SATURATED = 0.9
# A full machine hides how much more was wanted, so such a reading counts as this.
_WANTED_WHEN_SATURATED = 1.5


def ramp_seconds(time_limit: float) -> float:
    """How long a task may take to show what it needs. The limit is all that tells long tasks from short."""
    return min(max(time_limit / 10, 1.0), 600.0)


class Gauge:
    def __init__(self, machine: Size, ramp: float) -> None:
        self._machine = machine
        self._ramp = ramp
        self._last: tuple[float, float] | None = None
        self._task_seconds = _GUESS_WEIGHT * ramp
        self._cpu_wanted = _FIRST_CPU * self._task_seconds
        self._guessed_spike, self._seen_spike = _FIRST_SPIKE, 0.0
        self._work_done: dict[str, float] = {}  # if those that run share the CPU equally
        self._work_of_ended = 0.0
        self._ended = 0
        self.cpu = 0.0  # lately
        self.memory = 0.0  # now
        self.growth = 0.0  # of memory, in a second

    @property
    def cpu_per_task(self) -> float:
        return self._cpu_wanted / self._task_seconds

    @property
    def spike(self) -> float:
        """The most memory that one task is thought to take on top of what it usually holds."""
        return max(self._guessed_spike, self._seen_spike)

    def work_left(self, task: str) -> float:
        """In seconds of the whole CPU, if it is like those that have ended. 0 until one has."""
        usual = self._work_of_ended / self._ended if self._ended else 0.0
        return max(usual - self._work_done.get(task, 0.0), _LEAST_LEFT * usual)

    def take(self, at: float, cpu_seconds: float, memory_bytes: int, running: Sequence[str]) -> None:
        memory = memory_bytes / self._machine.memory_bytes
        if self._last:
            if (seconds := at - self._last[0]) < MIN_RATE_WINDOW_SECONDS:
                return
            work = max(0.0, cpu_seconds - self._last[1]) / self._machine.cores
            for task in running:
                self._work_done[task] = self._work_done.get(task, 0.0) + work / len(running)
            self._average(seconds, work / seconds, len(running))
            self.growth = (memory - self.memory) / seconds
            # Tasks grow together and by degrees, but each frees its memory alone and at once.
            self._seen_spike = max(self._seen_spike, self.memory - memory)
        self._last, self.memory = (at, cpu_seconds), memory

    def task_ended(self, task: str) -> None:
        self._work_of_ended += self._work_done.pop(task, 0.0)
        self._ended += 1
        self._seen_spike *= _SPIKE_KEPT
        self._guessed_spike *= _SPIKE_KEPT

    def _average(self, seconds: float, used: float, running: int) -> None:
        self.cpu = used + (self.cpu - used) * math.exp(-4 * seconds / self._ramp)
        if running:
            span = _FADING * self._ramp
            kept = math.exp(-seconds / span)
            weight, wanted = span * (1 - kept), _WANTED_WHEN_SATURATED if used >= SATURATED else used
            self._task_seconds = self._task_seconds * kept + running * weight
            self._cpu_wanted = self._cpu_wanted * kept + wanted * weight
            self._guessed_spike *= kept


# Shares of the machine. Both are over 1: a core that waits for a task to stop thinking costs more than a
# task that waits for a core.
_MEAN_CEILING = 1.5  # of what all would want on average
_RAMPING_CEILING = 2.0  # of what is in use now, with what the tasks that are starting will add
# Tasks beyond one for each core, past which a full machine takes no more.
_QUEUED_FOR_CORES = 4
# Near the limit, a task that cannot finish only slows those that can. It is held unless the CPU is half free.
_USABLE_TIME, _CONTENDED = 0.8, 0.5


class CpuRoom:
    def __init__(self, gauge: Gauge, machine: Size, time_limit: float) -> None:
        self._gauge = gauge
        self._machine = machine
        self._time_limit = time_limit
        self._ramp = ramp_seconds(time_limit)

    def objection(self, view: View, task: str) -> Hold | None:
        gauge, running = self._gauge, len(view.active)
        starting = [it for it, since in view.active.items() if view.now - since < self._ramp]
        is_full = gauge.cpu >= SATURATED and running >= math.ceil(self._machine.cores) + _QUEUED_FOR_CORES
        if is_full or gauge.cpu + sum(self._wants(view, it) for it in starting) > _RAMPING_CEILING:
            return Hold(
                "cpu", f"CPU is at {gauge.cpu:.0%}, and {len(starting)} of {running} task(s) are starting"
            )
        mean = sum(self._wants(view, it) for it in (*view.active, task))
        # Two can always take turns at thinking and working.
        if mean > _MEAN_CEILING and running > 1:
            return Hold("demand", f"{running + 1} tasks would want {mean:.0%} of the CPU on average")
        owed, left = sum(map(gauge.work_left, (*view.active, task))), self._time_limit - view.now
        if owed > left * _USABLE_TIME and mean > _CONTENDED:
            return Hold(
                "time", f"the tasks would need the whole CPU for about {owed:.0f}s, with {left:.0f}s left"
            )
        return None

    def _wants(self, view: View, task: str) -> float:
        expected = view.needs[task].expected
        return expected.millicores / self._machine.millicores if expected else self._gauge.cpu_per_task


# Shares of the machine.
CEILING = 0.95
NOISE = 0.02
_LEAST_RESERVE = 0.4
# On a peak or a spike, since readings half a second apart miss its top.
_MARGIN = 1.1


class MemoryRoom:
    def __init__(self, gauge: Gauge, machine: Size) -> None:
        self._gauge = gauge
        self._bytes = machine.memory_bytes

    def could_reach(self, view: View, task: str) -> float:
        """With this task beside the active ones."""
        gauge, others = self._gauge, len(view.active)
        if (peaks := self._peaks(view, [*view.active, task])) is not None:
            return max(peaks, gauge.memory + (self._peaks(view, [task]) or 0))
        # Spikes seldom come together, so the room for them grows more slowly than the number of tasks.
        some_spike = gauge.memory + gauge.spike * (1 + math.sqrt(others))
        all_spike = max(gauge.memory + gauge.spike, (others + 1) * _MARGIN * gauge.spike)
        return min(some_spike, all_spike)

    def reserve(self, view: View) -> float | None:
        """What is kept for the oldest task to finish in. None while tasks keep within peaks that fit."""
        peaks = self._peaks(view, view.active)
        if peaks is not None and self._gauge.memory <= peaks + NOISE <= 1:
            return None
        return max(_LEAST_RESERVE, _MARGIN * self._gauge.spike)

    def smaller_task(self, view: View) -> str | None:
        """One that fits where the oldest does not. Only known peaks can tell."""

        def size_of(task: str) -> Size:
            peak = self._peaks(view, [task])
            return Size(0, int(self._bytes * (1 if peak is None else peak)))

        if self._peaks(view, [*view.active, view.oldest]) is None:
            return None
        room = Size(0, int(self._bytes * CEILING))
        task = overtaker(view, size_of, room - sum(map(size_of, view.active), ZERO_SIZE), room)
        return task if task and self.could_reach(view, task) <= CEILING else None

    def _peaks(self, view: View, tasks: Iterable[str]) -> float | None:
        """Their sum, if each is known."""
        total = 0
        for task in tasks:
            if (expected := view.needs[task].expected) is None:
                return None
            total += expected.memory_bytes
        return _MARGIN * total / self._bytes


# Seconds from a reading until a pause that follows the next one has taken hold.
_REACTION = 0.75


class Measured(Policy):
    """For a shared container: admits while the readings leave room, and pauses when memory runs short.

    The oldest task always runs, and with none running one is always admitted. So none starves.
    """

    def __init__(self, machine: Size, time_limit: float) -> None:
        self._gauge = Gauge(machine, ramp_seconds(time_limit))
        self._cpu = CpuRoom(self._gauge, machine, time_limit)
        self._memory = MemoryRoom(self._gauge, machine)
        self._active: set[str] = set()
        self._calm_memory = 0.0  # the least since the last pause or resumption
        self._is_reading_new = False

    def take_reading(self, view: View, cpu_seconds: float, memory_bytes: int) -> None:
        running = [task for task in view.active if task not in view.paused]
        self._gauge.take(view.now, cpu_seconds, memory_bytes, running)
        self._calm_memory = min(self._calm_memory, self._gauge.memory)
        self._is_reading_new = True

    def pick(self, view: View) -> Admit | Hold:
        task, gauge = view.oldest, self._gauge
        if not view.active:
            return Admit(task, "nothing else is running")
        if view.paused:
            return Hold("paused", f"{len(view.paused)} task(s) are paused for memory")
        if self._memory.could_reach(view, task) > CEILING:
            task = self._memory.smaller_task(view) or task
        reach = self._memory.could_reach(view, task)
        memory = f"memory is at {gauge.memory:.0%}, and could reach {reach:.0%}"
        if reach > CEILING:
            return Hold("memory", memory)
        ahead = "" if task == view.oldest else "; an older task does not fit"
        reason = f"CPU is at {gauge.cpu:.0%} with {len(view.active)} running; {memory}{ahead}"
        return self._cpu.objection(view, task) or Admit(task, reason)

    def regulate(self, view: View) -> Sequence[Pause | Resume]:
        for task in sorted(self._active - view.active.keys()):
            self._gauge.task_ended(task)
        self._active = set(view.active)
        decisions: Sequence[Pause | Resume] = ()
        if (oldest := next(iter(view.active), "")) in view.paused:
            decisions = [Resume(oldest, "it is now the oldest")]
        elif self._is_reading_new:
            decisions = self._answer_reading(view)
        self._is_reading_new = False
        if decisions:
            self._calm_memory = self._gauge.memory
        return decisions

    def _answer_reading(self, view: View) -> Sequence[Pause | Resume]:
        """Readings do not say which task grows, so all but the oldest are paused. They resume one by one."""
        gauge, reserve = self._gauge, self._memory.reserve(view)
        if reserve is None or gauge.memory + max(0.0, gauge.growth) * _REACTION + reserve <= 1:
            return [
                Resume(it, f"memory is at {gauge.memory:.0%}") for it in view.active if it in view.paused
            ][:1]
        if gauge.growth <= 0 or gauge.memory < self._calm_memory + NOISE:
            return ()
        why = f"memory is at {gauge.memory:.0%} and rising, and {reserve:.0%} is kept for the oldest task"
        return [Pause(it, why) for it in reversed(list(view.active)[1:]) if it not in view.paused]
