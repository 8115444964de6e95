"""Decides from samples whether a Container or Pod machine has the CPU for one more task.

Amounts are fractions of the machine unless a name says otherwise.
"""

import math

from aos_operator.stream.policies.policy import Hold, PolicyContext, View
from aos_operator.stream.terms import MIN_RATE_WINDOW_SECONDS, Sharing

# Before any samples, a task is assumed to need this much CPU.
_INITIAL_CPU = 0.15
# A guess weighs as much as one task observed for this many ramps (see `ramp_seconds`).
_GUESS_RAMPS = 2.0
_DECAY_RAMPS = 6.0
# A task that has outlasted the average is assumed to have this fraction of the average work left.
_MIN_WORK_LEFT = 0.1
_SATURATED = 0.9
# A saturated CPU hides how much more was wanted, so such a sample counts as this much demand.
_WANTED_WHEN_SATURATED = 1.5
# Both CPU ceilings are over 1, because a core that idles while a task thinks costs more than a task that
# waits for a core.
_MEAN_CEILING = 1.5  # on all tasks' average demand
_RAMPING_CEILING = 2.0  # on current use, plus the demand of the tasks that are starting
# On a Pod machine, the estimate of average demand holds no task back while the CPU is less busy than this.
# On a Container machine it always applies, since there each further task is a greater risk to memory.
_BUSY = 0.8
# A saturated machine admits no more once it has this many more tasks than cores.
_MAX_TASKS_OVER_CORES = 4
# Near the time limit, a task that cannot finish only slows those that can. It is held if the remaining work
# needs over _USABLE_TIME of the time left, unless demand is at most _CONTENDED.
_USABLE_TIME, _CONTENDED = 0.8, 0.5


def ramp_seconds(time_limit: float) -> float:
    """Returns how long a task may take to show its real needs.

    It follows from the time limit, which is the only hint of whether tasks are long or short.
    """
    return min(max(time_limit / 10, 1.0), 600.0)


class MeanPerTask:
    """The recent mean of an amount for each task. It is weighted by time, so samples may come unevenly."""

    def __init__(self, guess: float, ramp: float) -> None:
        self._span = _DECAY_RAMPS * ramp
        self._task_seconds = _GUESS_RAMPS * ramp
        self._total = guess * self._task_seconds

    @property
    def value(self) -> float:
        return self._total / self._task_seconds

    def decay(self, seconds: float) -> float:
        return math.exp(-seconds / self._span)

    def add(self, seconds: float, total: float, tasks: int) -> None:
        if tasks:
            decay = self.decay(seconds)
            weight = self._span * (1 - decay)
            self._task_seconds = self._task_seconds * decay + tasks * weight
            self._total = self._total * decay + total * weight


class CpuCheck:
    """Uses each task's own readings where there are any, and otherwise assumes that tasks are alike."""

    def __init__(self, context: PolicyContext) -> None:
        self._cores = context.machine.cores
        self._time_limit = context.time_limit
        self._ramp = ramp_seconds(context.time_limit)
        self._busy = _BUSY if context.sharing is Sharing.POD else 0.0
        self._last: tuple[float, float] | None = None
        self._work_done: dict[str, float] = {}  # by task, in seconds of the whole CPU
        self._work_of_ended = 0.0
        self.per_task = MeanPerTask(_INITIAL_CPU, self._ramp)
        self.tasks_when_saturated = math.ceil(self._cores) + _MAX_TASKS_OVER_CORES
        self.tasks_ended = 0
        self.used = 0.0  # recent average

    def add_sample(self, view: View, cpu_seconds: float) -> None:
        if self._last:
            if (seconds := view.now - self._last[0]) < MIN_RATE_WINDOW_SECONDS:
                return
            work = max(0.0, cpu_seconds - self._last[1]) / self._cores
            running = [task for task in view.active if task not in view.paused]
            for task in running:
                self._work_done[task] = self._work_done.get(task, 0.0) + work / len(running)
            self._work_done |= {task: it.cpu_seconds / self._cores for task, it in view.use.items()}
            used = work / seconds
            self.used = used + (self.used - used) * math.exp(-4 * seconds / self._ramp)
            self.per_task.add(seconds, _WANTED_WHEN_SATURATED if used >= _SATURATED else used, len(running))
        self._last = view.now, cpu_seconds

    def task_ended(self, task: str) -> None:
        self._work_of_ended += self._work_done.pop(task, 0.0)
        self.tasks_ended += 1

    def reason_to_hold(self, view: View) -> Hold | None:
        running, with_next = len(view.active), (*view.active, view.oldest)
        starting = [it for it, since in view.active.items() if view.now - since < self._ramp]
        is_full = self.used >= _SATURATED and running >= self.tasks_when_saturated
        if is_full or self.used + sum(self._demand(view, it) for it in starting) > _RAMPING_CEILING:
            return Hold(
                "cpu", f"CPU is at {self.used:.0%}, and {len(starting)} of {running} task(s) are starting"
            )
        mean = sum(self._demand(view, it) for it in with_next)
        # Two tasks are always allowed, since one can work while the other waits for its model.
        if mean > _MEAN_CEILING and running > 1 and self.used >= self._busy:
            return Hold("demand", f"{running + 1} tasks would want {mean:.0%} of the CPU on average")
        backlog, left = sum(map(self._work_left, with_next)), self._time_limit - view.now
        if backlog > left * _USABLE_TIME and mean > _CONTENDED:
            return Hold(
                "time",
                f"the tasks would need the whole CPU for about {backlog:.0f}s, with {left:.0f}s left",
            )
        return None

    def _demand(self, view: View, task: str) -> float:
        """Estimates a task's mean demand. It starts as that of all tasks, and tends to its own use."""
        if (own := view.use.get(task)) is None:
            return self.per_task.value
        guessed_seconds = _GUESS_RAMPS * self._ramp
        work = self.per_task.value * guessed_seconds + own.cpu_seconds / self._cores
        return work / (guessed_seconds + view.now - view.active[task])

    def _work_left(self, task: str) -> float:
        """Estimates a task's remaining work from the tasks that have ended. It is 0 until one has."""
        usual = self._work_of_ended / self.tasks_ended if self.tasks_ended else 0.0
        return max(usual - self._work_done.get(task, 0.0), _MIN_WORK_LEFT * usual)
