"""aosctl grade."""

from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli.options import Exit, Output, OutputOption, exits_on_error


def grade(
    source: Annotated[
        Path, typer.Argument(metavar="TASK", help="A task's folder, a suite's, or a run's file.")
    ],
    outputs: Annotated[
        Path, typer.Option(metavar="DIR", help="Stands for the sandbox's root or its working directory.")
    ],
    task: Annotated[str | None, typer.Option(metavar="ID", help="Which, if TASK holds several.")] = None,
    judge_url: Annotated[
        str | None, typer.Option(metavar="URL", help="For judge checks. The key is read from AOS_JUDGE_KEY.")
    ] = None,
    judge_model: Annotated[str | None, typer.Option(metavar="NAME", help="The model's name there.")] = None,
    judge_api: Annotated[
        str | None, typer.Option(metavar="API", help="OpenAI, the default, or Anthropic.")
    ] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Try a task's declarative checks on a folder of outputs, with no cluster.

    Exits 0 for a reward of 1, 1 for less, and 2 if the task cannot be read or a check cannot be made.
    """
    from aos_operator.sdk.grading import grade_folder, judge_at, read_task, show

    with exits_on_error():
        has_judge = judge_url or judge_model or judge_api
        judge = judge_at(judge_url, judge_model, judge_api or "OpenAI") if has_judge else None
        graded = grade_folder(*read_task(source, task), outputs, judge)
    show(graded, output)
    raise typer.Exit(
        Exit.INVALID if graded.reward is None else Exit.OK if graded.reward == 1 else Exit.FAILED
    )
