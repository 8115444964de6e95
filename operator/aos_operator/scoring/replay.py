"""Rebuilds a TrialRecord from a stored journal, faster than applying its events one by one.

Most of a journal is samples and turns, so those are processed in bulk.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aos_operator.stream.events import Event, Sampled, Turn
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import Spend

Floats = NDArray[np.float64]


class Replay(NamedTuple):
    # The record lacks what only a running trial needs: outages, and each pod's spend and usage.
    record: TrialRecord
    turns: list[Turn]
    memory_by_second: Floats  # bytes, over all pods


def replay(events: Sequence[Event]) -> Replay:
    samples = sorted([it for it in events if type(it) is Sampled], key=attrgetter("pod"))
    others = [it for it in events if type(it) is not Sampled]
    turns = [it for it in others if type(it) is Turn]
    record = TrialRecord.of([it for it in others if type(it) is not Turn])
    record.spend = Spend.total(turn.spend for turn in turns)
    pods = [list(pod_samples) for _, pod_samples in groupby(samples, attrgetter("pod"))]
    record.latest = max(
        [record.latest, *(it.at for it in turns), *(pod_samples[-1].at for pod_samples in pods)]
    )
    cpu, memory = np.zeros((2, math.ceil(record.latest)))
    for pod_samples in pods:
        times, counter = (
            np.maximum.accumulate([it.at for it in pod_samples]),
            np.array([it.cpu_seconds for it in pod_samples]),
        )
        # Spread the cumulative CPU counter over whole seconds, ignoring any step in which it fell.
        used = np.diff(counter, prepend=counter[0]).clip(0).cumsum()
        first, stop = int(times[0]), min(math.ceil(times[-1]), len(cpu))
        edges = np.arange(first, stop + 1)
        cpu[first:stop] += np.diff(np.interp(edges, times, used))
        memory[first:stop] += np.interp(edges[:-1] + 0.5, times, [it.memory_bytes for it in pod_samples])
    record.usage.cpu_by_second = cpu.tolist()
    return Replay(record, turns, memory)
