"""What a trial's sandboxes used, from their samples."""

import math
from dataclasses import dataclass

from aos_operator.stream.events import Sampled
from aos_operator.stream.terms import MIN_RATE_WINDOW_SECONDS


@dataclass
class _PodUsage:
    latest: Sampled
    rate_anchor: Sampled
    cores: float = 0.0


class Usage:
    def __init__(self) -> None:
        # Pods are sampled at different moments. Whole seconds of the trial's clock let them add up.
        self.cpu_by_second: list[float] = []
        self._pods: dict[str, _PodUsage] = {}
        self._working: dict[str, _PodUsage] = {}

    @property
    def cores(self) -> float:
        return sum(pod.cores for pod in self._working.values())

    @property
    def memory_bytes(self) -> int:
        return sum(pod.latest.memory_bytes for pod in self._working.values())

    def add(self, sample: Sampled) -> None:
        pod = self._pods.get(sample.pod)
        if pod is None:
            self._pods[sample.pod] = self._working[sample.pod] = _PodUsage(sample, sample)
            return
        if sample.at <= pod.latest.at:
            return
        self._spread(pod.latest, sample)
        pod.latest = sample
        if sample.at - pod.rate_anchor.at >= MIN_RATE_WINDOW_SECONDS:
            pod.cores = cores_between(pod.rate_anchor, sample)
            pod.rate_anchor = sample

    def stop(self, pod: str) -> None:
        """The pod's agent has stopped, so it no longer counts towards the machine's present use."""
        self._working.pop(pod, None)

    def _spread(self, earlier: Sampled, later: Sampled) -> None:
        stop = math.ceil(later.at)
        self.cpu_by_second += [0.0] * (stop - len(self.cpu_by_second))
        rate = cores_between(earlier, later)
        for second in range(int(earlier.at), stop):
            self.cpu_by_second[second] += rate * (min(later.at, second + 1) - max(earlier.at, second))


def cores_between(earlier: Sampled, later: Sampled) -> float:
    return max(0.0, later.cpu_seconds - earlier.cpu_seconds) / (later.at - earlier.at)
