"""The command that prints and searches transcripts."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator import sdk
from aos_operator.cli.options import (
    AttemptOption,
    ContextOption,
    NamespaceOption,
    Output,
    OutputOption,
    PolicyOption,
    RunArgument,
    TaskOption,
    WorkloadOption,
)
from aos_operator.cli.output import Exit, handle_errors, print_progress
from aos_operator.stream.text import escape_controls

if TYPE_CHECKING:
    from aos_operator.sdk.transcripts import Match, TaskTranscript

EXIT_CODES = "Exits 0; 1 if --grep finds nothing; 2 for invalid input; 3 for no cluster or no such run."


def transcript(
    run: RunArgument,
    task: TaskOption = None,
    grep: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX",
            help="Print only the lines that match, and where. Start with (?i) to ignore case.",
        ),
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save the images that the turns name, such as screenshots, here."),
    ] = None,
    policy: PolicyOption = None,
    workload: WorkloadOption = None,
    attempt: AttemptOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Print a task's instruction, turns, outputs and result. JSON is one object a line."""
    from aos_operator.api.problems import InvalidInputError, Problem
    from aos_operator.planning.trial_filter import TrialFilter
    from aos_operator.report.formats import to_builtins
    from aos_operator.sdk.transcripts import Match, search, transcripts

    wanted, count = TrialFilter(task, policy, workload, attempt), 0
    with handle_errors():
        if images and grep is not None:
            raise InvalidInputError(
                [Problem("--images", "cannot be used with --grep; leave one of them out")]
            )
        client = sdk.Client(namespace, context)
        found = (
            transcripts(run, wanted, client, images) if grep is None else search(run, wanted, grep, client)
        )
        for it in found:
            if output is Output.JSON:
                typer.echo(json.dumps(to_builtins(it)))
            else:
                lines = [_match_line(it)] if isinstance(it, Match) else [*[""] * bool(count), *_lines(it)]
                typer.echo(escape_controls("\n".join(lines)))
            count += 1
    if not count:
        print_progress("No such trial has started." if grep is None else "No line matches.")
        raise typer.Exit(Exit.OK if grep is None else Exit.FAILED)


def _match_line(it: "Match") -> str:
    turn = f"turn {it.turn}" if it.turn else ""
    place = [it.task or "the manager", it.title, turn, " ".join(it.source.split())]
    return f"{'; '.join(filter(None, place))}: {it.line}"


def _lines(it: "TaskTranscript") -> Iterator[str]:
    from aos_operator.report.explanation import explanation_lines
    from aos_operator.report.transcript_text import labelled_lines, turn_lines

    yield f"==> {it.task or 'The manager'}, in {it.title} <=="
    yield from it.notes
    for step, instruction in it.instructions.items():
        yield from labelled_lines(f"instruction of step {step}" if step else "instruction", instruction)
    yield from (line for turn in it.turns for line in turn_lines(turn))
    for title, text in it.outputs.items():
        yield from labelled_lines(f"output of {title}", text) if text.strip() else ()
    yield from (f"artifacts: {path}" for path in it.artifacts)
    yield from explanation_lines(it.explanation) if it.explanation else ()
