"""aosctl doctor."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from aos_operator.cli.cluster import errors_shown
from aos_operator.cli.install import RunNamespaceOption
from aos_operator.cli.options import Exit, Output, OutputOption, show_json
from aos_operator.doctor.finding import Finding, Level
from aos_operator.stream.text import escape_controls

EXIT_CODES = "Exits 1 if something blocks every run, and otherwise 0. Ends within 45 s."
_LEVEL_WIDTH, _CHECK_WIDTH = 9, 15


def doctor(
    context: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Check this cluster. Default: this host and the embedded cluster."),
    ] = None,
    namespace: RunNamespaceOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Say what stands in the way of a run, and how to mend it. Changes nothing."""
    from aos_operator.doctor import diagnosis
    from aos_operator.host.home import Home

    with errors_shown():
        findings = diagnosis.collect_findings(
            diagnosis.MAX_DIAGNOSIS_SECONDS, diagnosis.diagnose(Home.default(), context, namespace)
        )
    is_blocked = any(it.level is Level.BLOCKS for it in findings)
    if output is Output.JSON:
        show_json({"blocked": is_blocked, "findings": findings})
    else:
        typer.echo(escape_controls("\n".join(_lines(findings))))
    raise typer.Exit(Exit.FAILED if is_blocked else Exit.OK)


def _lines(findings: Sequence[Finding]) -> Iterator[str]:
    below = "\n" + " " * (_LEVEL_WIDTH + _CHECK_WIDTH)
    for it in findings:
        text = it.message + "".join(f"\nfix: {line}" for line in it.fix.splitlines())
        yield f"{it.level:<{_LEVEL_WIDTH}}{it.check:<{_CHECK_WIDTH}}" + text.replace("\n", below)
    blocking = dict.fromkeys(it.check for it in findings if it.level is Level.BLOCKS)
    yield (
        f"\nRuns are blocked by: {', '.join(blocking)}."
        if blocking
        else "\nNothing was found that blocks a run."
    )
