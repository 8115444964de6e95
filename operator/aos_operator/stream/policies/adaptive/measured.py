"""What the Adaptive policy does on both a Container and a Pod machine. They differ in how memory is guarded.

Amounts are fractions of the machine unless a name says otherwise.
"""

from abc import abstractmethod
from collections.abc import Sequence

from aos_operator.stream.policies.adaptive.cpu import CpuCheck
from aos_operator.stream.policies.policy import Admit, Hold, Pause, Policy, PolicyContext, Resume, View

# A safety factor on peaks and spikes, since samples half a second apart miss their top.
MARGIN = 1.1
# The time from one sample until a pause decided at the next sample takes effect.
REACTION_SECONDS = 0.75
# The extremes seen so far are multiplied by this each time that a task ends, so an outlier is forgotten.
FADING = 0.85


class Measured(Policy):
    """Admits tasks while the samples show free capacity, and pauses tasks when memory runs short.

    One task always runs, none is admitted while any is paused, and an idle machine admits, so none starves.
    """

    def __init__(self, context: PolicyContext) -> None:
        self._cpu = CpuCheck(context)
        self._bytes = context.machine.memory_bytes
        self._active: set[str] = set()

    def take_reading(self, view: View, cpu_seconds: float, memory_bytes: int) -> None:
        self._active |= view.active.keys()
        self._cpu.add_sample(view, cpu_seconds)
        self._read_memory(view, memory_bytes / self._bytes)

    def pick(self, view: View) -> Admit | Hold:
        if not view.active:
            return Admit(view.oldest, "nothing else is running")
        if view.paused:
            return Hold("paused", f"{len(view.paused)} task(s) are paused for memory")
        fits, memory = self._check_memory(view)
        if not fits:
            return Hold("memory", memory)
        reason = f"CPU is at {self._cpu.used:.0%} with {len(view.active)} running; {memory}"
        return self._cpu.reason_to_hold(view) or Admit(view.oldest, reason)

    def regulate(self, view: View) -> Sequence[Pause | Resume]:
        for task in sorted(self._active - view.active.keys()):
            self._cpu.task_ended(task)
            self._task_ended(task)
        self._active = set(view.active)
        return self._guard_memory(view)

    @abstractmethod
    def _read_memory(self, view: View, memory: float) -> None: ...

    @abstractmethod
    def _task_ended(self, task: str) -> None: ...

    @abstractmethod
    def _check_memory(self, view: View) -> tuple[bool, str]:
        """Returns whether one more task fits, and the figures that say so."""

    @abstractmethod
    def _guard_memory(self, view: View) -> Sequence[Pause | Resume]: ...
