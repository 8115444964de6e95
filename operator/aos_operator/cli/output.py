"""How commands print and exit. Results go to stdout; progress, warnings and errors go to stderr."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from aos_operator import sdk
from aos_operator.stream.text import one_line

if TYPE_CHECKING:
    from aos_operator.report.formats import Table

_MAX_WARNING_CHARS = 2000


class Exit(IntEnum):
    OK = 0
    FAILED = 1  # The run failed, or the thing that was checked did.
    INVALID = 2  # A file, a folder or the command line is invalid.
    CLUSTER = 3  # The cluster, the operator, a permission or the run is missing.
    UNFINISHED = 4  # The timeout passed, or the run is suspended.
    INCOMPARABLE = 5  # The runs cannot be compared.
    INTERRUPTED = 130


def print_progress(message: str) -> None:
    typer.echo(message, err=True)


def print_json(document: object) -> None:
    from aos_operator.report.formats import to_json

    typer.echo(to_json(document), nl=False)


def print_tables(lines: Iterable[str], tables: Iterable["Table"]) -> None:
    from aos_operator.report.formats import to_terminal

    typer.echo(to_terminal(lines, tables), nl=False)


def print_warning(message: str) -> None:
    typer.echo(f"warning: {one_line(message, _MAX_WARNING_CHARS)}", err=True)


def write_file(file: Path, content: bytes, option: str) -> None:
    """Write the file that the command-line option `option` names."""
    try:
        file.write_bytes(content)
    except OSError as error:
        fail(Exit.INVALID, f"{file} cannot be written: {error.strerror}; choose another {option}")
    print_progress(f"Wrote {file}.")


def fail(code: Exit, *lines: str) -> NoReturn:
    for line in lines:
        typer.echo(f"error: {line}", err=True)
    raise typer.Exit(code)


@contextmanager
def handle_errors() -> Iterator[None]:
    """Print the SDK's warnings as plain lines, and turn its errors into messages and exit codes."""
    show_other_warning = warnings.showwarning

    def show_warning(message: Warning | str, category: type[Warning], *rest: Any, **options: Any) -> None:
        if issubclass(category, sdk.AosWarning):
            print_warning(str(message))
        else:
            show_other_warning(message, category, *rest, **options)

    try:
        with warnings.catch_warnings(action="always", category=sdk.AosWarning):
            warnings.showwarning = show_warning
            yield
    except sdk.InvalidInputError as error:
        fail(Exit.INVALID, *error.lines)
    except sdk.AosError as error:
        if isinstance(error, ValueError | sdk.RejectedError | sdk.ArchiveError):
            fail(Exit.INVALID, str(error))
        fail(Exit.CLUSTER if isinstance(error, sdk.ClusterError) else Exit.FAILED, str(error))
