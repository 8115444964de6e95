"""Generates docs/reference/cli.md from the same definitions that `aosctl --help` prints."""

from collections.abc import Iterator
from typing import Any

import typer

from aos_operator.cli.main import app
from scripts.api_reference import table_cell

_INTRODUCTION = """<!-- Generated from operator/aos_operator/cli by `make generate`. Do not edit. -->
# Command reference

Each command shows the same text with `--help`.
"""


def cli_reference() -> str:
    return "\n".join([_INTRODUCTION, *_sections(typer.main.get_command(app), "aosctl")])


def _sections(command: Any, name: str) -> Iterator[str]:
    """Yields the lines that describe a command and all of its subcommands."""
    if command.hidden:
        return
    yield f"## {name}\n"
    yield from (f"{text}\n" for text in (command.help, command.epilog) if text)
    context = typer.Context(command)
    if records := [record for it in command.params if (record := it.get_help_record(context))]:
        yield from ("| Argument | Meaning |", "|---|---|")
        for usage, meaning in records:
            yield "| `{}` | {} |".format(usage.replace("|", "\\|"), table_cell(meaning))
        yield ""
    for subname, subcommand in getattr(command, "commands", {}).items():
        yield from _sections(subcommand, f"{name} {subname}")
