"""Goes through a sweep's points."""

from pathlib import Path

import typer

from aos_operator.simulator import folder
from aos_operator.simulator.prediction import Prediction, predict
from aos_operator.simulator.run import Simulation
from aos_operator.simulator.sweep import Sweep, sweep_points
from aos_operator.store.errors import ArchiveError


def simulate_all(simulation: Simulation, sweep: Sweep, to: Path | None) -> list[Prediction]:
    """Each point is a run of its own, so with several each has a folder of its own."""
    points, predictions = sweep_points(simulation.plan, sweep), []
    try:
        if to:
            folder.clear(to)
        for number, point in enumerate(points, start=1):
            if len(points) > 1:
                typer.echo(f"[{number}/{len(points)}] {point.label}", err=True)
            own = to / point.label if to and len(points) > 1 else to
            predictions += predict(simulation._replace(plan=point.plan), point.rate, own)
    except OSError as error:
        raise ArchiveError(f"{to} cannot be written: {error.strerror}; give another with --to") from error
    return predictions
