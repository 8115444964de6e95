"""aosctl suite build."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator.cli.options import Exit, Output, OutputOption, SuiteArgument, show_json
from aos_operator.stream.text import one_line

if TYPE_CHECKING:
    from aos_operator.images.tasks.jobs import Outcome
    from aos_operator.suites.suite import Suite

_PATH_PART = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
REPOSITORY = re.compile(rf"(?:[A-Za-z0-9.-]+(?::[0-9]+)?/)?{_PATH_PART}(?:/{_PATH_PART})*")
_IMAGE = re.compile(rf"{REPOSITORY.pattern}(?::\w[\w.-]*)?(?:@sha256:[0-9a-f]{{64}})?")
_ARCHIVE_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")


class BuilderName(StrEnum):
    BUILDAH = "buildah"
    DOCKER = "docker"


def build(
    folder: SuiteArgument,
    base: Annotated[
        str | None,
        typer.Option(metavar="IMAGE", help="In place of FROM: an image's name, or an archive's path."),
    ] = None,
    push: Annotated[
        str | None,
        typer.Option(metavar="REPOSITORY", help="Push there, and not into the embedded cluster."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also for tasks that name an image.")] = False,
    globs: Annotated[
        list[str] | None, typer.Option("--task", metavar="GLOB", help="Only these tasks. Can be repeated.")
    ] = None,
    builder: Annotated[BuilderName | None, typer.Option(help="Default: buildah if it is installed.")] = None,
    minutes: Annotated[
        float, typer.Option("--max-minutes", min=0.01, max=1440, help="For each build, pull and push.")
    ] = 30,
    output: OutputOption = Output.TEXT,
) -> None:
    """Build the tasks' Dockerfiles. Exits 1 if any build fails, and 2 if DIR cannot be read."""
    from aos_operator.api.suite import BUILT_REPOSITORY
    from aos_operator.cli.cluster import build_task_images, errors_shown
    from aos_operator.cli.suite_check import read_or_exit
    from aos_operator.images.tasks.jobs import Request, State, jobs_for

    limit, base, push = 60 * minutes, _checked_base(base), _checked_repository(push)
    suite, contents = read_or_exit(folder)
    suite = _selected(suite, globs or [])
    jobs = jobs_for(suite.tasks, contents.build_folders, push or BUILT_REPOSITORY, everything=everything)
    with errors_shown():
        outcomes = build_task_images(Request(jobs, base, bool(push), builder, limit)) if jobs else []
    left_out = _left_out(suite, everything=everything)
    built = {**({"repository": push} if push else {}), **({"all": True} if everything else {})}
    if output is Output.JSON:
        show_json({"images": list(map(_entry, outcomes)), "leftOut": left_out, "built": built})
    else:
        typer.echo("\n".join(_lines(outcomes, left_out, built)))
    raise typer.Exit(Exit.FAILED if any(it.state is State.FAILED for it in outcomes) else Exit.OK)


def _checked_base(base: str | None) -> str | None:
    if base is None:
        return None
    if base.startswith(("/", ".")) or base.endswith(_ARCHIVE_ENDINGS):
        return str(Path(base).absolute())
    if not _IMAGE.fullmatch(base):
        message = "give an image such as python:3.12-slim, or a path such as ./base.tar"
        raise typer.BadParameter(message, param_hint="--base")
    return base


def _checked_repository(repository: str | None) -> str | None:
    if repository is not None and not REPOSITORY.fullmatch(repository):
        message = "give a repository in lower case, with no scheme or tag, such as example.com/team/tasks"
        raise typer.BadParameter(message, param_hint="--push")
    return repository


def _selected(suite: "Suite", globs: list[str]) -> "Suite":
    from aos_operator.api.suite import Selection
    from aos_operator.planning.resolution import apply_selection, unmatched_glob_problems

    ids = {it.id for it in suite.tasks} | {it.id for it in suite.unsupported_tasks}
    for problem in unmatched_glob_problems("--task", globs, ids, "task"):
        raise typer.BadParameter(one_line(problem.message), param_hint=problem.field)
    return apply_selection(suite, Selection.model_construct(tasks=globs))


def _left_out(suite: "Suite", *, everything: bool) -> list[dict[str, str]]:
    reasons = {it.id: "refused; `aosctl suite check` says why" for it in suite.unsupported_tasks}
    for task in suite.tasks:
        if not everything and any(it.build and it.image for it in task.environments):
            reasons[task.id] = "an image is named, which a run uses; --all builds the Dockerfile"
        elif not any(it.build for it in task.environments):
            reasons[task.id] = "no Dockerfile"
    return [{"task": task, "reason": reason} for task, reason in reasons.items()]


def _entry(outcome: "Outcome") -> dict[str, object]:
    return {
        "image": outcome.job.image,
        "tasks": outcome.job.tasks,
        "folder": outcome.job.folder,
        "state": outcome.state,
        "seconds": outcome.seconds,
        "message": outcome.message,
        "log": outcome.log,
    }


def _lines(
    outcomes: Sequence["Outcome"], left_out: list[dict[str, str]], built: dict[str, object]
) -> Iterator[str]:
    from aos_operator.images.tasks.jobs import State

    for outcome in outcomes:
        for task in outcome.job.tasks:
            yield f"{outcome.state:<8}{one_line(task)}: {outcome.message or outcome.job.image}"
            if outcome.log:
                yield f"{'':<8}log: {outcome.log}"
    counts = Counter(outcome.state for outcome in outcomes)
    yield f"Images: {', '.join(f'{counts[state]:,} {state}' for state in State)}."
    for reason, count in Counter(it["reason"] for it in left_out).items():
        yield f"Not built for {count:,} of the tasks: {reason}."
    if built and outcomes:
        yield from ("", "Add to the run's spec:", "  suite:", "    built:")
        yield from (f"      {name}: {json.dumps(value)}" for name, value in built.items())
