"""Simulates whole studies of a known truth, as the groups that the product scores."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from aos_operator.scoring.pairs import Group, Pair
from aos_operator.scoring.summary import TaskResult

EFFECT = 0.05
_result = cache(TaskResult)


@dataclass(frozen=True)
class Truth:
    """How tasks score. A stream costs them `effect` on average."""

    workloads: int = 1
    tasks: int = 12  # in each workload
    pool: int | None = None  # how many tasks the workloads draw from; None gives each its own
    is_partial: bool = False  # whether rewards lie between 0 and 1
    shock: float = 0.0  # the most by which one stream's luck moves all its tasks
    collapse: float = 0.0  # the chance that a stream loses everything, which is part of the effect
    strain: float = 0.0  # the standard deviation of the workloads' own effects
    steady: int = 0  # how many of the workloads score the same every time
    effect: float = EFFECT


class World:
    """One draw of a truth's tasks and workloads, which a pilot and the study after it both use."""

    def __init__(self, truth, random):
        self.truth, self.random = truth, random
        self.chances = random.uniform(0.45, 0.75, truth.pool or 10_000)
        self.workloads = [self._draw_workload(it) for it in range(truth.workloads)]
        # The effect is exactly the truth's on these workloads, and on average on any that are added.
        centre = np.mean([strain for _, strain in self.workloads])
        self.workloads = [(tasks, strain - centre) for tasks, strain in self.workloads]

    def _draw_workload(self, number):
        size, pool = self.truth.tasks, self.truth.pool
        tasks = self.random.choice(pool, size, replace=False) if pool else number * size + np.arange(size)
        return tasks, self.random.normal(0, self.truth.strain)

    def add_workloads(self, total):
        self.workloads += map(self._draw_workload, range(len(self.workloads), total))

    def run(self, attempts, *, is_affected=True):
        """Returns a run's group. A run that is not affected loses nothing in its streams, on any workload."""
        truth, pairs = self.truth, []
        effect = truth.effect * is_affected
        used = 1 + max(tasks.max() for tasks, _ in self.workloads)
        isolated = self._rewards(np.tile(self.chances[:used], (attempts, 1)))
        for number, (tasks, strain) in enumerate(self.workloads):
            shocks = self.random.uniform(-truth.shock, truth.shock, (attempts, 1))
            chances = (self.chances[tasks] - effect + strain * is_affected + shocks) / (1 - truth.collapse)
            streams = self._rewards(chances) * (self.random.random((attempts, 1)) >= truth.collapse)
            alone = isolated[:, tasks]
            if number < truth.steady:
                alone, streams = np.full_like(alone, 0.5), np.full_like(alone, 0.5 - effect)
            pairs += [
                Pair(f"w{number}", f"t{task}", attempt, _result(one), _result(other))
                for attempt, sides in enumerate(zip(alone.tolist(), streams.tolist(), strict=True), start=1)
                for task, one, other in zip(tasks.tolist(), *sides, strict=True)
            ]
        return Group("tier", "p", pairs, ())

    def _rewards(self, chances):
        steps = 10 if self.truth.is_partial else 1
        return self.random.binomial(steps, chances.clip(0, 1)) / steps
