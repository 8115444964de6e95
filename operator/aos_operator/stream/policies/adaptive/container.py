"""The Adaptive policy for a Container machine, whose samples show only the sum of the tasks' memory."""

import math
from collections.abc import Sequence

from aos_operator.stream.policies.adaptive.measured import FADING, MARGIN, REACTION_SECONDS, Measured
from aos_operator.stream.policies.policy import Pause, PolicyContext, Resume, View
from aos_operator.stream.terms import MIN_RATE_WINDOW_SECONDS

_INITIAL_SPIKE = 0.3
_CEILING = 0.95
_NOISE = 0.02
_MIN_RESERVE = 0.4


class ContainerAdaptive(Measured):
    """Leaves headroom for spikes, and pauses all tasks but the oldest if that is not enough."""

    def __init__(self, context: PolicyContext) -> None:
        super().__init__(context)
        self._read_at: float | None = None
        self._memory = 0.0
        self._growth = 0.0  # per second
        self._guessed_spike, self._seen_spike = _INITIAL_SPIKE, 0.0
        self._baseline = 0.0  # the lowest memory since the last pause or resume
        self._has_new_sample = False

    @property
    def _spike(self) -> float:
        """The most memory that one task is estimated to take on top of what it usually holds."""
        return max(self._guessed_spike, self._seen_spike)

    def _read_memory(self, view: View, memory: float) -> None:
        self._has_new_sample = True
        if self._read_at is not None:
            if (seconds := view.now - self._read_at) < MIN_RATE_WINDOW_SECONDS:
                return
            self._growth = (memory - self._memory) / seconds
            # Tasks grow together and gradually, but each frees its memory alone and at once. So a drop
            # between two samples shows the size of one task's spike.
            self._seen_spike = max(self._seen_spike, self._memory - memory)
            if len(view.active) > len(view.paused):
                self._guessed_spike *= self._cpu.per_task.decay(seconds)
        self._read_at, self._memory, self._baseline = view.now, memory, min(self._baseline, memory)

    def _task_ended(self, task: str) -> None:
        self._seen_spike *= FADING
        self._guessed_spike *= FADING

    def _check_memory(self, view: View) -> tuple[bool, str]:
        memory, spike, others = self._memory, self._spike, len(view.active)
        # Spikes seldom coincide, so the headroom for them grows more slowly than the number of tasks.
        some_spike = memory + spike * (1 + math.sqrt(others))
        all_spike = max(memory + spike, (others + 1) * MARGIN * spike)
        peak = min(some_spike, all_spike)
        return peak <= _CEILING, f"memory is at {memory:.0%}, and could reach {peak:.0%}"

    def _guard_memory(self, view: View) -> Sequence[Pause | Resume]:
        decisions: Sequence[Pause | Resume] = ()
        if (oldest := next(iter(view.active), "")) in view.paused:
            decisions = [Resume(oldest, "it is now the oldest")]
        elif self._has_new_sample:
            decisions = self._react_to_sample(view)
        self._has_new_sample = False
        if decisions:
            self._baseline = self._memory
        return decisions

    def _react_to_sample(self, view: View) -> Sequence[Pause | Resume]:
        """Pauses all tasks but the oldest if memory is about to run out, and later resumes them one by one.

        All are paused because a sample does not show which task is growing.
        """
        memory, reserve = self._memory, max(_MIN_RESERVE, MARGIN * self._spike)
        if memory + max(0.0, self._growth) * REACTION_SECONDS + reserve <= 1:
            return [Resume(it, f"memory is at {memory:.0%}") for it in view.active if it in view.paused][:1]
        if self._growth <= 0 or memory < self._baseline + _NOISE:
            return ()
        reason = f"memory is at {memory:.0%} and rising, and {reserve:.0%} is reserved for the oldest task"
        return [Pause(it, reason) for it in reversed(list(view.active)[1:]) if it not in view.paused]
