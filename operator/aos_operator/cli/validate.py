"""aosctl validate."""

from pathlib import Path
from typing import Annotated

import typer

from aos_operator.api.problems import MOST_SHOWN


def validate(files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="YAML or JSON.")]) -> None:
    """Check runs and arrivals with no cluster. Exits 1 if any would be refused."""
    from aos_operator.cli.validation import validate_file

    valid = True
    for findings in map(validate_file, files):
        for warning in findings.warnings:
            typer.echo(f"{findings.file}: warning: {warning}", err=True)
        for error in findings.errors[:MOST_SHOWN]:
            typer.echo(error, err=True)
        if len(findings.errors) > MOST_SHOWN:
            typer.echo(f"{findings.file}: and {len(findings.errors) - MOST_SHOWN} more", err=True)
        if findings.errors:
            valid = False
        else:
            typer.echo(f"{findings.file}: valid. {'; '.join(findings.summaries)}")
    raise typer.Exit(0 if valid else 1)
