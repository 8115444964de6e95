"""Keeps each active task's own CPU and memory use, for policies.

On a Pod machine these readings are not journalled: they would multiply a journal's size by the number of
running tasks, and the decisions that they led to are journalled with their reasons.
"""

from collections.abc import Mapping
from typing import NamedTuple

from aos_operator.stream.terms import MIN_RATE_WINDOW_SECONDS


class Reading(NamedTuple):
    """The counters of one task's containers."""

    cpu_seconds: float  # since any fixed moment
    memory_bytes: int


class TaskUse(NamedTuple):
    """What an active task used, as of its latest reading."""

    at: float
    cpu_seconds: float  # since it was admitted
    cores: float  # since its previous reading
    memory_bytes: int


class TaskMeters:
    def __init__(self) -> None:
        self.use: dict[str, TaskUse] = {}
        self._latest: dict[str, Reading] = {}  # also of tasks that are not active
        self._cpu_at_start: dict[str, float] = {}
        self._rate_anchors: dict[str, TaskUse] = {}  # the use from which the next CPU rate is measured

    def start(self, task: str, at: float) -> None:
        self._rate_anchors[task] = TaskUse(at, 0.0, 0.0, 0)
        if task in self._latest:
            self._cpu_at_start[task] = self._latest[task].cpu_seconds

    def stop(self, task: str) -> None:
        for by_task in (self.use, self._cpu_at_start, self._rate_anchors):
            by_task.pop(task, None)

    def add(self, at: float, readings: Mapping[str, Reading]) -> None:
        self._latest.update(readings)
        for task, reading in readings.items():
            if (anchor := self._rate_anchors.get(task)) is None:
                continue
            cpu = max(0.0, reading.cpu_seconds - self._cpu_at_start.setdefault(task, reading.cpu_seconds))
            if at - anchor.at < MIN_RATE_WINDOW_SECONDS:
                self.use[task] = TaskUse(at, cpu, anchor.cores, reading.memory_bytes)
            else:
                cores = max(0.0, cpu - anchor.cpu_seconds) / (at - anchor.at)
                self.use[task] = self._rate_anchors[task] = TaskUse(at, cpu, cores, reading.memory_bytes)
