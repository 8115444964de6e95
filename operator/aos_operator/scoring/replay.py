"""A stored journal as a record. Most of a journal is samples and turns, so those are taken in bulk."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aos_operator.stream.events import Event, Sampled, Turn
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import Spend

Floats = NDArray[np.float64]


class Replay(NamedTuple):
    record: TrialRecord  # without what only a running trial needs: outages, and each pod's spend and use
    turns: list[Turn]
    memory_by_second: Floats  # bytes, over all pods


def replay(events: Sequence[Event]) -> Replay:
    samples: defaultdict[str, list[Sampled]] = defaultdict(list)
    turns, others = [], list[Event]()
    for event in events:
        if type(event) is Sampled:
            samples[event.pod].append(event)
        elif type(event) is Turn:
            turns.append(event)
        else:
            others.append(event)
    record = TrialRecord.of(others)
    record.spend = Spend.total(turn.spend for turn in turns)
    record.latest = max([record.latest, *(own[-1].at for own in (turns, *samples.values()) if own)])
    cpu, memory = np.zeros((2, int(np.ceil(record.latest))))
    for pod in samples.values():
        times = np.maximum.accumulate([it.at for it in pod])
        used = np.diff([it.cpu_seconds for it in pod], prepend=pod[0].cpu_seconds).clip(0).cumsum()
        first, stop = int(times[0]), min(int(np.ceil(times[-1])), len(cpu))
        edges = np.arange(first, stop + 1)
        cpu[first:stop] += np.diff(np.interp(edges, times, used))
        memory[first:stop] += np.interp(edges[:-1] + 0.5, times, [it.memory_bytes for it in pod])
    record.usage.cpu_by_second = cpu.tolist()
    return Replay(record, turns, memory)
