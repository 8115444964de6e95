"""Simulates a run's attempts, on several cores if they are many, and adds them up."""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from aos_operator.api.status import Result
from aos_operator.api.trial import TrialSpec
from aos_operator.planning.design import build_design
from aos_operator.scoring.pairs import build_groups
from aos_operator.scoring.results import compute_results
from aos_operator.scoring.summary import TrialSummary
from aos_operator.simulator import folder
from aos_operator.simulator.run import Simulation, simulate_attempt

_MOST_WORKERS = 8
# With fewer task arrivals than this, starting processes costs more than it saves.
_WORTH_SHARING = 5000


class Prediction(Struct, frozen=True, rename="camel"):
    """One tier under one policy, on one machine at one rate."""

    cores: float
    memory_bytes: int
    rate: float
    slots: int | None
    finishing_seconds: float  # of the mean stream
    overrun_percent: float  # of its streams
    folder: str | None
    result: Result


def predict(simulation: Simulation, rate: float, to: Path | None) -> list[Prediction]:
    plan = simulation.plan
    ended = list(_all_attempts(simulation, to))
    design = replace(build_design(plan), simulated=simulation.profiles.source)
    rows = build_groups(design, [summary for summary, _ in ended])
    figures = compute_results(design, rows)
    if to:
        folder.write_run(to, simulation, design, figures, [summary for summary, _ in ended])
    overran = {id(summary) for summary, it in ended if it}
    return [
        Prediction(
            plan.machine.size.cores,
            plan.machine.size.memory_bytes,
            rate,
            plan.policies[row.policy].slots,
            round(fmean(it.seconds for it in row.streams), 1),
            round(100 * fmean(id(it) in overran for it in row.streams), 1),
            str(to) if to else None,
            result,
        )
        for row, result in zip(rows, figures, strict=True)
    ]


def _all_attempts(simulation: Simulation, to: Path | None) -> Iterator[tuple[TrialSummary, bool]]:
    plan = simulation.plan
    trials = plan.trials(simulation.name)
    attempts = [list(its) for _, its in groupby(trials, lambda it: it.attempt)]
    workers, work = min(os.cpu_count() or 1, _MOST_WORKERS, len(attempts)), partial(_attempt, simulation, to)
    if workers == 1 or sum(len(plan.trial_tasks(it)) for it in trials) < _WORTH_SHARING:
        yield from (it for attempt in map(work, attempts) for it in attempt)
        return
    with ProcessPoolExecutor(workers) as pool:
        yield from (it for attempt in pool.map(work, attempts) for it in attempt)


def _attempt(
    simulation: Simulation, to: Path | None, trials: list[TrialSpec]
) -> list[tuple[TrialSummary, bool]]:
    ended = []
    for trial in simulate_attempt(simulation, trials):
        if to:
            folder.write_journal(to, trial)
        ended.append((trial.summary, trial.overran))
    return ended
