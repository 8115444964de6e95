"""What `aosctl simulate` prints and draws."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from aos_operator.cli.options import Exit, Output, fail, show_json
from aos_operator.report.document import simulation_note
from aos_operator.report.formats import Table, format_interval, format_number, make_table, to_terminal
from aos_operator.simulator.prediction import Prediction
from aos_operator.simulator.run import Simulation
from aos_operator.simulator.sweep import describe_machine, recommend
from aos_operator.stream.terms import MemoryOverrun, Sharing


def show(simulation: Simulation, rows: Sequence[Prediction], output: Output, plot: Path | None) -> None:
    notes, answers = list(_notes(simulation)), list(recommend(rows))
    if output is Output.JSON:
        show_json({"simulated": True, "notes": notes, "advice": answers, "predictions": rows})
    else:
        where = [f"For more: aosctl report {rows[0].folder}"] if rows[0].folder else []
        typer.echo(to_terminal(notes, [_table(rows, ["", *answers, *where])]), nl=False)
    if plot:
        _draw(plot, simulation.name, notes, answers, rows)


def _notes(simulation: Simulation) -> Iterator[str]:
    yield simulation_note(simulation.profiles.source)
    if agents := [it.name for it in simulation.plan.policies.values() if it.is_managed_by_agent]:
        yield f"So these policies are left out: {', '.join(agents)}."
    machine = simulation.plan.machine
    if machine.sharing is Sharing.CONTAINER and machine.memory_overrun is MemoryOverrun.KILL:
        yield "Kill ends only the largest task here, as on cgroup v1. On cgroup v2 it ends them all."


def _table(rows: Sequence[Prediction], notes: Sequence[str]) -> Table:
    cells = (
        (
            *(it.result.tier, describe_machine(it), it.result.policy, f"{it.rate:g}"),
            format_number(it.result.stream_score),
            format_interval(it.result.intervals.stream_score if it.result.intervals else None),
            format_number(it.result.delta, "+.1f"),
            format_number(it.result.never_started_percent, unit="%"),
            format_number(it.overrun_percent, ".0f", "%"),
            format_number(it.finishing_seconds, ".0f", "s"),
        )
        for it in rows
    )
    headings = "Tier|Machine|Policy|Rate|Score|95% interval|Delta|Never started|Overran|Ends after"
    return make_table("Simulated streams", headings, cells, labels=3, notes=notes)


def _draw(plot: Path, name: str, notes: list[str], answers: list[str], rows: Sequence[Prediction]) -> None:
    from aos_operator.report.page.render import sweep_page

    points = [
        {
            "section": f"Tier {it.result.tier}, at {it.rate:g} times the rate of arrival",
            "machine": describe_machine(it),
            "policy": it.result.policy,
            "slots": it.slots,
            "score": it.result.stream_score,
            "interval": it.result.intervals.stream_score if it.result.intervals else None,
        }
        for it in rows
    ]
    try:
        plot.write_text(sweep_page(name, notes, answers, points, _table(rows, ())), encoding="utf-8")
    except OSError as error:
        fail(Exit.INVALID, f"{plot} cannot be written: {error.strerror}; choose another --plot")
    typer.echo(f"Wrote {plot}.", err=True)
