"""aosctl export."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli.options import (
    ContextOption,
    Exit,
    NamespaceOption,
    Output,
    OutputOption,
    RunArgument,
    fail,
    show_json,
)


class Layout(StrEnum):
    HARBOR = "harbor"
    AOS_BENCH = "aos-bench"


def export(
    run: RunArgument,
    layout: Annotated[Layout, typer.Option("--format", case_sensitive=False)] = Layout.HARBOR,
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="New or empty. Default: RUN-FORMAT.")] = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Write a run's finished trials as Harbor's jobs, with ATIF trajectories, or as AOS-Bench's files."""
    import tempfile

    from aos_operator.cli.report_forms import warn
    from aos_operator.report.export.aos_bench import export_aos_bench
    from aos_operator.report.export.harbor import export_harbor
    from aos_operator.report.loading import load_run
    from aos_operator.sdk.archives import opened_runs

    with opened_runs([run], namespace, context) as (archive,):
        if archive.stored.design.simulated:
            fail(Exit.INVALID, f"{run} is a simulation, and these formats cannot say so; export a real run")
        if flaw := load_run(archive).flaw:
            warn([f"the run is {flaw}"])
        folder = to or Path(f"{archive.keys.name}-{layout}")
        try:
            if folder.exists() and any(folder.iterdir()):
                fail(Exit.INVALID, f"{folder} is not empty; remove it, or give another with --to")
            folder.mkdir(parents=True, exist_ok=True)
            # So that an export which fails leaves nothing that could pass for a whole one.
            with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
                count = (export_harbor if layout is Layout.HARBOR else export_aos_bench)(
                    archive, Path(scratch)
                )
                for made in list(Path(scratch).iterdir()):
                    made.rename(folder / made.name)
        except OSError as error:
            fail(Exit.INVALID, f"{folder} cannot be written: {error.strerror}; give another with --to")
    if output is Output.JSON:
        show_json({"folder": str(folder), "layout": layout, "trials": count})
    else:
        typer.echo(f"Wrote {count:,} trial(s) to {folder}.")
