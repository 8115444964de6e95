"""Adds up the CPU and memory that a trial's sandboxes used, from their samples."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field

from aos_operator.stream.events import Sampled
from aos_operator.stream.terms import MIN_RATE_WINDOW_SECONDS


@dataclass
class _PodUsage:
    latest: Sampled
    rate_anchor: Sampled  # the sample from which the next CPU rate is measured
    cores: float = 0.0
    starved: list[Sampled] = field(default_factory=list)  # the samples in which `starved_seconds` grew

    def starved_by(self, moment: float) -> float:
        count = bisect_right(self.starved, moment, key=lambda it: it.at)
        return self.starved[count - 1].starved_seconds if count else 0.0


class Usage:
    def __init__(self) -> None:
        # CPU seconds used in each whole second of the trial. Pods are sampled at different moments, so their
        # use is put into these common buckets.
        self.cpu_by_second: list[float] = []
        self.was_starved = False
        self._pods: dict[str, _PodUsage] = {}
        self._active: dict[str, _PodUsage] = {}

    @property
    def cores(self) -> float:
        return sum(pod.cores for pod in self._active.values())

    @property
    def memory_bytes(self) -> int:
        return sum(pod.latest.memory_bytes for pod in self._active.values())

    def add(self, sample: Sampled) -> None:
        pod = self._pods.get(sample.pod)
        if pod is None:
            self._pods[sample.pod] = self._active[sample.pod] = _PodUsage(sample, sample)
            return
        if sample.at <= pod.latest.at:
            return
        self._add_to_seconds(pod.latest, sample)
        if sample.starved_seconds > pod.latest.starved_seconds:
            pod.starved.append(sample)
            self.was_starved = True
        pod.latest = sample
        if sample.at - pod.rate_anchor.at >= MIN_RATE_WINDOW_SECONDS:
            pod.cores = cores_between(pod.rate_anchor, sample)
            pod.rate_anchor = sample

    def starved_seconds(self, pod: str, start: float = 0.0, end: float = math.inf) -> float:
        """Returns the time that a pod lost between two moments because its node withheld CPU."""
        usage = self._pods.get(pod)
        return usage.starved_by(end) - usage.starved_by(start) if usage else 0.0

    def stop(self, pod: str) -> None:
        """Takes a pod whose agent has stopped out of the current totals, `cores` and `memory_bytes`."""
        self._active.pop(pod, None)

    def _add_to_seconds(self, earlier: Sampled, later: Sampled) -> None:
        """Spreads the CPU used between two samples evenly over the seconds that they span."""
        stop = math.ceil(later.at)
        self.cpu_by_second += [0.0] * (stop - len(self.cpu_by_second))
        rate = cores_between(earlier, later)
        for second in range(int(earlier.at), stop):
            self.cpu_by_second[second] += rate * (min(later.at, second + 1) - max(earlier.at, second))


def cores_between(earlier: Sampled, later: Sampled) -> float:
    """Returns the mean number of cores in use between two samples of one pod."""
    return max(0.0, later.cpu_seconds - earlier.cpu_seconds) / (later.at - earlier.at)
