"""The Adaptive policy for a Pod machine, which has each task's own readings.

A pause stops growth but frees nothing, so memory is guarded as in the banker's algorithm: the largest task
can always reach its peak, and the others grow only into the *room* that this leaves.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from aos_operator.stream.policies.adaptive.cpu import MeanPerTask, ramp_seconds
from aos_operator.stream.policies.adaptive.measured import FADING, MARGIN, REACTION_SECONDS, Measured
from aos_operator.stream.policies.policy import Admit, Hold, Pause, PolicyContext, Resume, View
from aos_operator.stream.terms import MIN_RATE_WINDOW_SECONDS, SAMPLE_PERIOD

# Reserved for the largest task. It never shrinks, because quiet tasks say nothing about the next one.
_MIN_RESERVE = 0.5
# Before any samples, a task is assumed to hold this much memory on average.
_INITIAL_MEMORY = 0.1
# An unbroken rise of this much is a spike, which is expected to go as high as the recent peak.
_SPIKE = 0.05
# Tasks that wait for a model look free until they all start to compute. So the number of tasks starts at what
# a saturated machine would take, and doubles in this many ramps. Each task that ends adds one.
_DOUBLING_RAMPS = 4.0
_MAX_DOUBLINGS = 20


@dataclass
class _TaskMemory:
    held: float = 0.0
    # A pause leaves these as they were, since they say what the task will do when it resumes.
    growth: float = 0.0  # per second
    risen_from: float = 0.0

    @property
    def is_spiking(self) -> bool:
        return self.held - self.risen_from >= _SPIKE and self.growth > 0


class PodAdaptive(Measured):
    def __init__(self, context: PolicyContext) -> None:
        super().__init__(context)
        self._ramp = ramp_seconds(context.time_limit)
        self._tasks: defaultdict[str, _TaskMemory] = defaultdict(_TaskMemory)
        self._usual = MeanPerTask(_INITIAL_MEMORY, self._ramp)
        self._read_at = 0.0
        self._memory = 0.0
        self._peak = 0.0  # the most that one task has held recently
        self._jump = 0.0  # the most that all tasks have recently taken in one sampling period

    @property
    def _reserve(self) -> float:
        return max(_MIN_RESERVE, MARGIN * self._peak)

    @property
    def _room(self) -> float:
        largest = max((it.held for it in self._tasks.values()), default=0.0)
        return 1 - self._memory - max(0.0, self._reserve - largest)

    def pick(self, view: View) -> Admit | Hold:
        choice, doublings = super().pick(view), min(view.now / self._ramp / _DOUBLING_RAMPS, _MAX_DOUBLINGS)
        limit = round(self._cpu.tasks_when_saturated * 2**doublings) + self._cpu.tasks_ended
        if isinstance(choice, Admit) and len(view.active) >= limit:
            return Hold("slow start", f"{len(view.active)} tasks are running, and few have shown their needs")
        return choice

    def _read_memory(self, view: View, memory: float) -> None:
        seconds, growth = max(view.now - self._read_at, MIN_RATE_WINDOW_SECONDS), 0.0
        for task, use in view.use.items():
            it, held = self._tasks[task], use.memory_bytes / self._bytes
            if task not in view.paused:
                it.growth = max(0.0, held - it.held) / seconds
                it.risen_from = it.risen_from if it.growth else held
                growth += it.growth
            it.held = held
            self._peak = max(self._peak, held)
        self._jump = max(self._jump, growth * SAMPLE_PERIOD)
        self._usual.add(seconds, sum(self._tasks[it].held for it in view.use), len(view.use))
        self._read_at, self._memory = view.now, memory

    def _task_ended(self, task: str) -> None:
        self._memory -= self._tasks.pop(task, _TaskMemory()).held
        self._peak = max([FADING * self._peak, *(it.held for it in self._tasks.values())])
        self._jump *= FADING

    def _check_memory(self, view: View) -> tuple[bool, str]:
        usual = self._usual.value
        spikes = (it for it in map(self._tasks.__getitem__, self._all_but_largest(view)) if it.is_spiking)
        promised = sum(self._peak - it.held for it in spikes)
        starting = (self._tasks[it] for it, since in view.active.items() if view.now - since < self._ramp)
        wanted = max(self._jump, usual + sum(max(0.0, usual - it.held) for it in starting))
        needs = f"other spikes may take {promised:.0%} more, and new tasks {wanted:.0%}"
        return promised + wanted <= self._room, f"{self._describe()}; {needs}"

    def _all_but_largest(self, view: View) -> list[str]:
        return sorted(view.active, key=lambda it: -self._tasks[it].held)[1:]

    def _guard_memory(self, view: View) -> Sequence[Pause | Resume]:
        reasons = self._reasons_to_pause(view)
        return [
            Pause(it, reasons[it]) if it in reasons else Resume(it, self._describe())
            for it in view.active
            if (it in reasons) != (it in view.paused)
        ]

    def _reasons_to_pause(self, view: View) -> dict[str, str]:
        """Shares the room among the growing tasks, largest first, and returns those that get none.

        Spikes that all stop half-way hold memory for nothing. So a spike is promised room up to the recent
        peak, and a smaller one goes on only if some is left.
        """
        others = self._all_but_largest(view)
        room = unpromised = self._room
        reasons = {}
        for task in others:
            if not (it := self._tasks[task]).growth:
                continue
            step = it.growth * REACTION_SECONDS
            if step <= (unpromised if it.is_spiking else room):
                room, unpromised = room - step, unpromised - step
            else:
                reasons[task] = f"it is growing from {it.held:.0%} and larger tasks go first"
            if it.is_spiking:
                unpromised -= max(0.0, self._peak - it.held - step)
        # A spike could start and use up the room before a sample shows it. Tasks that are near the peak are
        # spared, since they are the next to free memory.
        if room < self._jump:
            for task in (it for it in others if self._tasks[it].held < self._peak / 2):
                reasons.setdefault(task, f"tasks have taken {self._jump:.0%} between two samples")
        return {task: f"{reason}; {self._describe()}" for task, reason in reasons.items()}

    def _describe(self) -> str:
        return f"memory is at {self._memory:.0%}, and {self._reserve:.0%} is reserved for the largest task"
