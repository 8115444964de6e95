"""The commands that set up and check a cluster: install and doctor."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator.cli.options import (
    BuilderOption,
    ContextOption,
    Output,
    OutputOption,
    RegistryOption,
    RunNamespaceOption,
    parse_duration,
    parse_namespace,
)
from aos_operator.cli.output import Exit, handle_errors, print_json
from aos_operator.stream.text import escape_controls

if TYPE_CHECKING:
    from aos_operator.sdk.installation import Diagnosis

INSTALL_EXIT_CODES = (
    "Exits 0 once the operator is Ready; 1 if it is not; 2 for invalid input; 3 for no cluster."
)
DOCTOR_EXIT_CODES = "Exits 1 if something blocks every run, and otherwise 0. Ends within 45 s."
_LEVEL_WIDTH, _CHECK_WIDTH = 9, 15


def install(
    context: ContextOption = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            parser=parse_namespace,
            help="The operator's namespace. Default: where it is now, else aos-system.",
        ),
    ] = None,
    registry: RegistryOption = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--values", "-f", metavar="FILE", help="The chart's values. Can be repeated."),
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="As for helm. Can be repeated.")
    ] = None,
    reset_values: Annotated[
        bool, typer.Option("--reset-values", help="Forget values given earlier.")
    ] = False,
    builder: BuilderOption = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="DURATION", parser=parse_duration, help="How long to wait for it. Default: 5m."),
    ] = None,
    desktop: Annotated[
        bool, typer.Option("--desktop", help="Also build the desktop image, now and at later upgrades.")
    ] = False,
) -> None:
    """Build the images, install or upgrade the operator on a cluster, and wait until it is Ready.

    If necessary, it downloads Helm 4 into ~/.cache/aos-operator (moved by XDG_CACHE_HOME), which also holds
    the logs of pushes and loads.
    """
    from aos_operator.sdk import installation

    with handle_errors():
        result = installation.install(
            context,
            namespace=namespace,
            registry=registry,
            files=files or (),
            settings=settings or (),
            reset_values=reset_values,
            builder=builder,
            timeout=timeout,
            desktop=desktop,
        )
    typer.echo(
        f"aos-operator is installed in {result.namespace},"
        f" for runs in {', '.join(result.watched) or 'every namespace'}.\n"
        f"To check the cluster: aosctl doctor{result.cli_options}\n"
        f"To run the example:   aosctl demo{result.cli_options}\n"
        f"To run your own:      aosctl run FILE{result.cli_options}\n"
        f"To uninstall:         {result.uninstall_command}\n"
        "Uninstalling keeps the results, the runs and their definitions."
    )


def doctor(
    context: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Check this cluster. Default: this host and the embedded cluster."),
    ] = None,
    namespace: RunNamespaceOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Say what would block a run, and how to fix it. Changes nothing.

    It checks the cluster's version and nodes, the installation, the namespace's Pod Security level,
    LimitRanges and quotas, and your permissions. It reads at most 500 objects of a kind, and cannot see
    admission webhooks or a cluster-wide Pod Security default. The JSON output has `blocked`, and `findings`
    with `check`, `level` (ok, warning, blocks or unknown), `message` and `fix`.
    """
    from aos_operator.sdk.installation import diagnose

    with handle_errors():
        diagnosis = diagnose(context, namespace)
    if output is Output.JSON:
        print_json({"blocked": bool(diagnosis.blockers), "findings": diagnosis.findings})
    else:
        typer.echo(escape_controls("\n".join(_diagnosis_lines(diagnosis))))
    raise typer.Exit(Exit.FAILED if diagnosis.blockers else Exit.OK)


def _diagnosis_lines(diagnosis: "Diagnosis") -> Iterator[str]:
    indented_newline = "\n" + " " * (_LEVEL_WIDTH + _CHECK_WIDTH)
    for finding in diagnosis.findings:
        text = finding.message + "".join(f"\nfix: {line}" for line in finding.fix.splitlines())
        yield f"{finding.level:<{_LEVEL_WIDTH}}{finding.check:<{_CHECK_WIDTH}}" + text.replace(
            "\n", indented_newline
        )
    blockers = ", ".join(diagnosis.blockers)
    yield f"\nRuns are blocked by: {blockers}." if blockers else "\nNothing was found that blocks a run."
