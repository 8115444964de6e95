"""Finds MLPerf's measured window in a replay's trial: the time in which every slot had a conversation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aos_operator.stream.events import Sampled, Turn
from aos_operator.stream.policies import PolicyKind
from aos_operator.stream.record import TrialRecord


class Window(NamedTuple):
    opens: float
    closes: float  # infinite until a slot has found no conversation left

    def holds(self, turn: Turn) -> bool:
        """A turn counts if it was sent before the window closed, however late its answer came."""
        # The clock is rounded, so the turn that closed the window can seem to be sent at that moment.
        return turn.sent < self.closes or turn.sent + turn.latency <= self.closes


def slots_of(record: TrialRecord) -> int:
    """Returns how many conversations the trial keeps active at once."""
    policy, conversations = record.header.policy, len(record.tasks)
    if policy and policy.kind is PolicyKind.UNBOUNDED:
        return conversations
    return min((policy and policy.slots) or 1, conversations)


def measured_window(record: TrialRecord) -> Window:
    tasks = record.tasks.values()
    endings = sorted(it.ended for it in tasks if it.ended is not None)
    refills = len(tasks) - slots_of(record)
    return Window(
        opens=min((it.started for it in tasks if it.started is not None), default=0.0),
        closes=endings[refills] if refills < len(endings) else math.inf,
    )


def client_load(samples: Sequence[Sampled], cores: float, start: float, end: float) -> tuple[float, float]:
    """Returns for how many seconds the client was busy in a span, and how many of them the samples cover.

    The client has one thread, so it cannot use more than one core. Time lost for want of one counts as busy.
    """
    if not samples:
        return 0.0, 0.0
    times = [it.at for it in samples]
    start, end = max(start, times[0]), min(end, times[-1])
    if end <= start:
        return 0.0, 0.0
    counter = [it.cpu_seconds / min(1.0, cores) + it.starved_seconds for it in samples]
    before, after = np.interp([start, end], times, counter).tolist()
    return min(max(after - before, 0.0), end - start), end - start
