"""aosctl validate."""

from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli.options import Exit, SuiteOption, exits_on_error


def validate(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="YAML or JSON.")],
    suite: SuiteOption = None,
) -> None:
    """Check runs and arrivals with no cluster. Exits 1 if any would be refused."""
    from aos_operator.sdk.validation import validate_file
    from aos_operator.suites.folder import read_folder

    with exits_on_error():
        at_hand = read_folder(suite)[0] if suite else None
    valid = True
    for file in files:
        findings = validate_file(file, at_hand)
        for line in findings.complaints():
            typer.echo(line, err=True)
        if findings.errors:
            valid = False
        else:
            typer.echo(f"{findings.file}: valid. {'; '.join(findings.summaries)}")
    raise typer.Exit(Exit.OK if valid else Exit.FAILED)
