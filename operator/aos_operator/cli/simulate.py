"""aosctl simulate."""

from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli.options import Exit, Output, OutputOption, SuiteOption, exits_on_error, fail


def _listing(metavar: str, meaning: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=f"{metavar},...", help=meaning)
    return option


def simulate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A BenchmarkRun.")],
    profiles: Annotated[
        Path | None,
        typer.Option(metavar="DIR-OR-FILE", help="A fetched run, or a file. Default: the starter suite's."),
    ] = None,
    suite: SuiteOption = None,
    slots: Annotated[
        str, _listing("N", "In place of its Sequential and Fixed policies. Such as 1-4,8.")
    ] = "",
    cpu: Annotated[str, _listing("CPU", "Machines' cores, such as 2,4,8.")] = "",
    memory: Annotated[str, _listing("SIZE", "Machines' memory, such as 4Gi,8Gi.")] = "",
    rate: Annotated[str, _listing("TIMES", "Multiples of its rate of arrival, such as 0.5,1,2.")] = "",
    attempts: Annotated[int | None, typer.Option(min=1, max=100, help="Seeds. Default: the run's.")] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the journals. Default: results/RUN-simulated.")
    ] = None,
    journals: Annotated[bool, typer.Option(help="Write them, for `report`, `explain` and `compare`.")] = True,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="An HTML page of the scores.")] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Predict a run's streams from its tasks' profiles. Needs no cluster.

    It models cores, memory, pod start-up and time limits, and not an agent's own management or any loss in
    the quality of its work. Exits 2 for invalid input.
    """
    from aos_operator.cli.simulate_forms import show
    from aos_operator.cli.simulate_run import simulate_all
    from aos_operator.sdk.simulation import read_inputs, sweep_of

    if to and not journals:
        fail(Exit.INVALID, "--to is for the journals; leave out either it or --no-journals")
    with exits_on_error():
        sweep = sweep_of(slots, cpu, memory, rate, attempts)
        simulation = read_inputs(file, profiles, suite)
        folder = (to or Path("results", simulation.name)) if journals else None
        show(simulation, simulate_all(simulation, sweep, folder), output, plot)
