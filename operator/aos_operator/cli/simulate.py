"""aosctl simulate."""

import re
from pathlib import Path
from typing import Annotated

import typer

from aos_operator import sdk
from aos_operator.cli.options import (
    Output,
    OutputOption,
    ParamsOption,
    PolicyFilesOption,
    SuiteOption,
    parse_params,
)
from aos_operator.cli.output import (
    Exit,
    fail,
    handle_errors,
    print_json,
    print_progress,
    print_tables,
    write_file,
)


def _list_option(metavar: str, description: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=f"{metavar},...", help=description)
    return option


def simulate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A BenchmarkRun.")],
    profiles: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR-OR-FILE", help="A fetched run, or a file. Built in for starter and desktop."
        ),
    ] = None,
    suite: SuiteOption = None,
    policy: PolicyFilesOption = None,
    param: ParamsOption = None,
    slots: Annotated[
        str, _list_option("N", "In place of its Sequential and Fixed policies. Such as 1-4,8.")
    ] = "",
    cpu: Annotated[str, _list_option("CPU", "Machines' cores, such as 2,4,8.")] = "",
    memory: Annotated[str, _list_option("SIZE", "Machines' memory, such as 4Gi,8Gi.")] = "",
    rate: Annotated[str, _list_option("TIMES", "Multiples of its rate of arrival, such as 0.5,1,2.")] = "",
    attempts: Annotated[int | None, typer.Option(help="How many seeds. Default: the run's.")] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the journals. Default: results/RUN-simulated.")
    ] = None,
    journals: Annotated[bool, typer.Option(help="Write them, for `report`, `explain` and `compare`.")] = True,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="An HTML page of the scores.")] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Predict a run's streams from its tasks' profiles. Needs no cluster.

    It models cores, memory, pod start-up and time limits, and not an agent's own management or any loss in
    the quality of its work. It runs a Custom policy's code on this machine. Exits 2 for invalid input,
    or if that code fails.
    """
    if to and not journals:
        fail(Exit.INVALID, "--to is for the journals; leave out either it or --no-journals")
    with handle_errors():
        result = sdk.simulate(
            file,
            profiles=profiles,
            suite=suite,
            policy=policy,
            params=parse_params(param),
            slots=[count for item in _split(slots) for count in _parse_slots(item)],
            cpu=_split(cpu),
            memory=_split(memory),
            rate=list(map(_parse_rate, _split(rate))),
            attempts=attempts,
            to=(lambda name: to or Path("results", name)) if journals else None,
            on_progress=print_progress,
        )
    if output is Output.JSON:
        print_json(
            {
                "simulated": True,
                "notes": result.notes,
                "advice": result.advice,
                "predictions": result.predictions,
            }
        )
    else:
        folder = result.predictions[0].folder
        hint = [f"For more: aosctl report {folder}"] if folder else []
        print_tables(result.notes, [result.table()._replace(notes=["", *result.advice, *hint])])
    if plot:
        write_file(plot, result.html().encode(), "--plot")


def _split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _parse_slots(item: str) -> range:
    match = re.fullmatch(r"([0-9]{1,4})(?:\s*-\s*([0-9]{1,4}))?", item)
    if not match or not (counts := range(int(match[1]), int(match[2] or match[1]) + 1)):
        fail(Exit.INVALID, f"--slots: must be a number, or a range such as 1-8 (found {item!r})")
    return counts


def _parse_rate(item: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", item):
        fail(Exit.INVALID, f"--rate: must be a number such as 0.5 (found {item!r})")
    return float(item)
