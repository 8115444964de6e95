"""Makes a task's checks on this computer, with a folder in place of the sandbox."""

import asyncio
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NoReturn

import msgspec
import typer

from aos_operator.api.endpoint import ServedModel
from aos_operator.api.problems import InvalidInputError, Problem, did_you_mean
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.cli.options import Output, show_json
from aos_operator.grading.scorecard import CheckInputs, JudgeSettings
from aos_operator.proctor.grading.graders import evaluate_checks
from aos_operator.sdk.client import checked_file
from aos_operator.stream.events import CheckResult
from aos_operator.stream.text import one_line
from aos_operator.suites.folder import read_folder
from aos_operator.suites.sources import is_inline_or_builtin, read_inline_or_builtin
from aos_operator.suites.suite import Suite, SuiteContents, UnsupportedTask
from aos_operator.suites.task import Task

_SKIPPED_BECAUSE = {"probe": "it needs a sandbox", "judge": "it needs --judge-url and --judge-model"}


class LocalGrade(msgspec.Struct, frozen=True):
    task: str
    reward: float | None  # of the checks that were not skipped
    message: str
    checks: tuple[CheckResult, ...]
    skipped: dict[str, str]  # why, by the check's name
    files: dict[str, str]  # what was read, by the path that the checks give


def judge_at(url: str | None, name: str | None, api: str) -> JudgeSettings:
    try:
        model = parse_spec(ServedModel, {"url": url, "name": name, "api": api})
    except InvalidInputError as error:
        options = {"spec.url": "--judge-url", "spec.name": "--judge-model", "spec.api": "--judge-api"}
        raise InvalidInputError([it._replace(field=options[it.field]) for it in error.problems]) from error
    return JudgeSettings(model.name, model.api.value, model.routes_url)


def read_task(source: Path, wanted: str | None) -> tuple[Task, SuiteContents]:
    suite, contents = _suite_of_run(source) if source.is_file() else read_folder(source)
    known: dict[str, Task | UnsupportedTask] = {it.id: it for it in suite.tasks}
    known |= {it.id: it for it in suite.unsupported_tasks}
    if wanted is None and len(known) != 1:
        _refuse(
            source, f"holds {len(known):,} tasks; name one with --task, such as {next(iter(known), '')!r}"
        )
    if wanted is not None and wanted not in known:
        _refuse(source, f"has no task {wanted!r}{did_you_mean(wanted, known)}")
    if isinstance(task := known[wanted or next(iter(known))], UnsupportedTask):
        _refuse(source, task.reason)
    return task, contents


def grade_folder(
    task: Task, contents: SuiteContents, outputs: Path, judge: JudgeSettings | None
) -> LocalGrade:
    if (checks := task.steps[-1].grader.checks) is None:
        _refuse(task.id, "is graded by a script, which needs a sandbox; use `aosctl suite check --run`")
    if not outputs.is_dir():
        _refuse(outputs, "is not a folder; give --outputs the folder that holds the agent's files")
    kinds = [kind for kind in _SKIPPED_BECAUSE if not (kind == "judge" and judge)]
    skipped = {it["name"]: _SKIPPED_BECAUSE[kind] for it in checks.specs for kind in kinds if kind in it}
    if not (specs := tuple(it for it in checks.specs if it["name"] not in skipped)):
        _refuse(task.id, f"has no check that can be made here: {next(iter(skipped.values()))}")
    workdir, files = task.environment.workdir or "/", {}
    with tempfile.TemporaryDirectory() as scratch:
        root, references = Path(scratch, "outputs"), Path(scratch, "references")
        for file in checks.references:
            with contents.open(file.digest) as content, _new(references / file.path).open("wb") as copy:
                shutil.copyfileobj(content, copy)
        for artifact in task.steps[-1].artifacts:
            parts = PurePosixPath(workdir, artifact.source).parts[1:]
            if found := _find(outputs, PurePosixPath(artifact.source), task.environment.workdir):
                files[artifact.source] = str(found)
                shutil.copyfile(found, _new(root.joinpath(*parts)))
        evidence = CheckInputs(specs, str(root), workdir, str(references), judge=judge)
        verdict = asyncio.run(evaluate_checks(evidence, task.steps[-1].grader.timeout, Path(scratch)))
    return LocalGrade(task.id, verdict.reward, verdict.message, verdict.checks, skipped, files)


def show(graded: LocalGrade, output: Output) -> None:
    if output is Output.JSON:
        show_json(graded)
    else:
        typer.echo("\n".join(_lines(graded)))


def _suite_of_run(file: Path) -> tuple[Suite, SuiteContents]:
    source = parse_spec(RunSpec, checked_file(file).run["spec"]).suite
    if not is_inline_or_builtin(source):
        _refuse(file, "its suite is in git or in the store; give the suite's folder")
    return read_inline_or_builtin(source)


def _find(outputs: Path, path: PurePosixPath, workdir: str | None) -> Path | None:
    """The folder stands for the working directory or one above it. Without one, for any on the way."""
    whole = PurePosixPath(workdir or "/") / path
    is_in_workdir = not path.is_absolute() or (workdir and path.is_relative_to(workdir))
    deepest = PurePosixPath(workdir or "/") if is_in_workdir else whole.parent
    places = (outputs / whole.relative_to(it) for it in (*reversed(deepest.parents), deepest))
    return next(filter(Path.is_file, places), None)


def _new(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _lines(graded: LocalGrade) -> Iterator[str]:
    for it in graded.checks:
        word = {None: "error", 1.0: "passed", 0.0: "failed"}.get(it.score) or f"{it.score:.3g}"
        weight = ", ".join(["gate"] * it.gate + [f"weight {it.weight:g}"])
        yield f"{word:<8} {one_line(it.name)} ({weight}): {it.message}"
    yield from (f"skipped  {one_line(name)}: {why}" for name, why in graded.skipped.items())
    yield "" if graded.checks else graded.message
    reward = "No reward" if graded.reward is None else f"Reward {graded.reward:g}"
    yield reward + (f", without the {len(graded.skipped)} skipped." if graded.skipped else ".")


def _refuse(subject: Path | str, message: str) -> NoReturn:
    raise InvalidInputError([Problem(str(subject), message)])
