"""Runs a task's declarative checks on this machine, against a folder that stands in for the sandbox."""

import asyncio
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from typing import NoReturn

import msgspec

from aos_operator.api.grading import JudgeModel
from aos_operator.api.problems import InvalidInputError, Problem, did_you_mean
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.grading.scorecard import CheckInputs, JudgeSettings
from aos_operator.proctor.grading.graders import evaluate_checks
from aos_operator.sdk.manifests import group_manifests
from aos_operator.sdk.validation import validate
from aos_operator.stream.events import CheckResult
from aos_operator.suites.folder import read_folder
from aos_operator.suites.mlperf.reader import is_trajectory_file
from aos_operator.suites.sources import is_inline_or_builtin, read_inline_or_builtin
from aos_operator.suites.suite import Suite, SuiteContents, UnsupportedTask
from aos_operator.suites.task import Task

_SKIP_REASONS = {"probe": "it needs a sandbox", "judge": "it needs --judge-url and --judge-model"}


class LocalGrade(msgspec.Struct, frozen=True):
    task: str
    reward: float | None  # of the checks that were not skipped
    message: str
    checks: tuple[CheckResult, ...]
    skipped: dict[str, str]  # the reason, by check name
    files: dict[str, str]  # the local file that was read for each artifact path


def grade(source: Path, outputs: Path, task: str | None, judge: JudgeSettings | None) -> LocalGrade:
    """Grade `outputs` by a task's checks. `source` is a task's folder, a suite's folder or a run file."""
    return _grade_folder(*_read_task(source, task), outputs, judge)


def judge_settings(url: str | None, name: str | None, api: str) -> JudgeSettings:
    try:
        model = parse_spec(JudgeModel, {"url": url, "name": name, "api": api})
    except InvalidInputError as error:
        options = {
            "spec.url": "--judge-url",
            "spec.name": "--judge-model",
            "spec.api": "--judge-api",
            "spec": "--judge-api",
        }
        raise InvalidInputError([it._replace(field=options[it.field]) for it in error.problems]) from error
    return JudgeSettings(model.name, model.api.value, model.routes_url)


def _read_task(source: Path, wanted: str | None) -> tuple[Task, SuiteContents]:
    if is_trajectory_file(source):
        _reject(source, "holds recorded conversations, which leave no files to grade; a replay scores them")
    suite, contents = _suite_of_run(source) if source.is_file() else read_folder(source)
    known: dict[str, Task | UnsupportedTask] = {it.id: it for it in suite.tasks}
    known |= {it.id: it for it in suite.unsupported_tasks}
    if wanted is None and len(known) != 1:
        _reject(
            source, f"holds {len(known):,} tasks; name one with --task, such as {next(iter(known), '')!r}"
        )
    if wanted is not None and wanted not in known:
        _reject(source, f"has no task {wanted!r}{did_you_mean(wanted, known)}")
    if isinstance(task := known[wanted or next(iter(known))], UnsupportedTask):
        _reject(source, task.reason)
    return task, contents


def _grade_folder(
    task: Task, contents: SuiteContents, outputs: Path, judge: JudgeSettings | None
) -> LocalGrade:
    if (checks := task.steps[-1].grader.checks) is None:
        _reject(task.id, "is graded by a script, which needs a sandbox; use `aosctl suite check --run`")
    if not outputs.is_dir():
        _reject(outputs, "is not a folder; give --outputs the folder that holds the agent's files")
    kinds = [kind for kind in _SKIP_REASONS if not (kind == "judge" and judge)]
    skipped = {it["name"]: _SKIP_REASONS[kind] for it in checks.specs for kind in kinds if kind in it}
    if not (specs := tuple(it for it in checks.specs if it["name"] not in skipped)):
        _reject(task.id, f"has no check that can be made here: {next(iter(skipped.values()))}")
    workdir, files = task.environment.workdir or "/", {}
    with tempfile.TemporaryDirectory() as scratch:
        root, references = Path(scratch, "outputs"), Path(scratch, "references")
        for file in checks.references:
            with (
                contents.open(file.digest) as content,
                _with_parents(references / file.path).open("wb") as copy,
            ):
                shutil.copyfileobj(content, copy)
        for artifact in task.steps[-1].artifacts:
            parts = PurePosixPath(workdir, artifact.source).parts[1:]
            if found := _find_artifact(outputs, PurePosixPath(artifact.source), task.environment.workdir):
                files[artifact.source] = str(found)
                shutil.copyfile(found, _with_parents(root.joinpath(*parts)))
        inputs = CheckInputs(specs, str(root), workdir, str(references), judge=judge)
        verdict = asyncio.run(evaluate_checks(inputs, task.steps[-1].grader.timeout, Path(scratch)))
    return LocalGrade(task.id, verdict.reward, verdict.message, verdict.checks, skipped, files)


def _suite_of_run(file: Path) -> tuple[Suite, SuiteContents]:
    source = parse_spec(
        RunSpec, group_manifests(validate(file).manifests, str(file), None, None).run["spec"]
    ).suite
    if not is_inline_or_builtin(source):
        _reject(file, "its suite is in git or in the store; give the suite's folder")
    return read_inline_or_builtin(source)


def _find_artifact(outputs: Path, path: PurePosixPath, workdir: str | None) -> Path | None:
    """Find the local file for a sandbox path.

    `outputs` may correspond to the working directory or to any directory above it. For a path outside the
    working directory, it may correspond to any of the path's parents.
    """
    absolute = PurePosixPath(workdir or "/") / path
    is_in_workdir = not path.is_absolute() or (workdir and path.is_relative_to(workdir))
    deepest = PurePosixPath(workdir or "/") if is_in_workdir else absolute.parent
    candidates = (outputs / absolute.relative_to(it) for it in (*reversed(deepest.parents), deepest))
    return next(filter(Path.is_file, candidates), None)


def _with_parents(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _reject(subject: Path | str, message: str) -> NoReturn:
    raise InvalidInputError([Problem(str(subject), message)])
