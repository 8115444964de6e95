"""Simulates all of a run's attempts, in parallel if they are many, and scores them."""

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

_MAX_WORKERS = 8
# With fewer task arrivals than this, starting processes costs more than it saves.
_MIN_ARRIVALS_FOR_WORKERS = 5000
_CUSTOM_ARRIVALS = 500  # a stream under a Custom policy takes about as long as this many more


class Prediction(Struct, frozen=True, rename="camel"):
    """The predicted result of one tier under one policy, for one machine and arrival rate."""

    cores: float
    memory_bytes: int
    rate: float  # a multiple of the run's arrival rate
    slots: int | None
    finishing_seconds: float  # the streams' mean duration
    overrun_percent: float  # the share of streams that a memory overrun stopped
    folder: str | None  # where the journals were written
    result: Result

    @property
    def interval(self) -> list[float] | None:
        """The 95% interval of the stream score."""
        return self.result.intervals.stream_score if self.result.intervals else None


def predict(simulation: Simulation, rate: float, to: Path | None) -> list[Prediction]:
    """Simulates a run, and writes it to the folder `to` if one is given. `rate` only labels the rows."""
    plan = simulation.plan
    outcomes = list(_simulate_all_attempts(simulation, to))
    profiles = simulation.profiles
    design = replace(
        build_design(plan), simulated=profiles.source, recorded_attempts=profiles.recorded_attempts
    )
    rows = build_groups(design, [summary for summary, _ in outcomes])
    results = compute_results(design, rows)
    if to:
        folder.write_run(to, simulation, design, results, [summary for summary, _ in outcomes])
    overran = {id(summary) for summary, has_overrun in outcomes if has_overrun}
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
        for row, result in zip(rows, results, strict=True)
    ]


def _simulate_all_attempts(simulation: Simulation, to: Path | None) -> Iterator[tuple[TrialSummary, bool]]:
    """Yields each trial's summary, and whether a memory overrun stopped it."""
    plan = simulation.plan
    trials = plan.trials(simulation.name)
    attempts = [list(group) for _, group in groupby(trials, lambda it: it.attempt)]
    workers, work = (
        min(os.cpu_count() or 1, _MAX_WORKERS, len(attempts)),
        partial(_simulate_and_write, simulation, to),
    )
    arrivals = sum(
        len(plan.trial_tasks(it)) + _CUSTOM_ARRIVALS * bool(plan.custom_policy(it)) for it in trials
    )
    if workers == 1 or arrivals < _MIN_ARRIVALS_FOR_WORKERS:
        yield from (it for attempt in map(work, attempts) for it in attempt)
        return
    with ProcessPoolExecutor(workers) as pool:
        # The whole simulation is sent with each chunk.
        done = pool.map(work, attempts, chunksize=max(1, len(attempts) // (4 * workers)))
        yield from (it for attempt in done for it in attempt)


def _simulate_and_write(
    simulation: Simulation, to: Path | None, trials: list[TrialSpec]
) -> list[tuple[TrialSummary, bool]]:
    outcomes = []
    for trial in simulate_attempt(simulation, trials):
        if to:
            folder.write_journal(to, trial)
        outcomes.append((trial.summary, trial.overran))
    return outcomes
