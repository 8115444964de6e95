"""aosctl grade."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator.cli.options import Output, OutputOption
from aos_operator.cli.output import Exit, handle_errors, print_json
from aos_operator.stream.text import one_line

if TYPE_CHECKING:
    from aos_operator.sdk.grading import LocalGrade


def grade(
    source: Annotated[
        Path, typer.Argument(metavar="TASK", help="A task's folder, a suite's, or a run's file.")
    ],
    outputs: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="The agent's files, as in its working directory or a parent of that."
        ),
    ],
    task: Annotated[
        str | None, typer.Option(metavar="ID", help="The task to grade, if TASK holds several.")
    ] = None,
    judge_url: Annotated[
        str | None, typer.Option(metavar="URL", help="For judge checks. The key is read from AOS_JUDGE_KEY.")
    ] = None,
    judge_model: Annotated[str | None, typer.Option(metavar="NAME", help="The judge's model.")] = None,
    judge_api: Annotated[
        str | None, typer.Option(metavar="API", help="OpenAI, the default, or Anthropic.")
    ] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Try a task's declarative checks on a folder of outputs, with no cluster.

    An output outside the working directory, such as /data/a.csv, is found as data/a.csv or a.csv. Probes are
    skipped, and so are judge checks without --judge-url and --judge-model.

    Exits 0 for a reward of 1, 1 for less, and 2 if the task cannot be read or a check cannot be made.
    """
    from aos_operator.sdk import grading

    with handle_errors():
        has_judge = judge_url or judge_model or judge_api
        judge = grading.judge_settings(judge_url, judge_model, judge_api or "OpenAI") if has_judge else None
        graded = grading.grade(source, outputs, task, judge)
    if output is Output.JSON:
        print_json(graded)
    else:
        typer.echo("\n".join(_grade_lines(graded)))
    raise typer.Exit(
        Exit.INVALID if graded.reward is None else Exit.OK if graded.reward == 1 else Exit.FAILED
    )


def _grade_lines(graded: "LocalGrade") -> Iterator[str]:
    for check in graded.checks:
        verdict = {None: "error", 1.0: "passed", 0.0: "failed"}.get(check.score) or f"{check.score:.3g}"
        weight = f"{'gate, ' if check.gate else ''}weight {check.weight:g}"
        yield f"{verdict:<8} {one_line(check.name)} ({weight}): {check.message}"
    yield from (f"skipped  {one_line(name)}: {reason}" for name, reason in graded.skipped.items())
    yield "" if graded.checks else graded.message
    reward = "No reward" if graded.reward is None else f"Reward {graded.reward:g}"
    yield reward + (f", without the {len(graded.skipped)} skipped." if graded.skipped else ".")
