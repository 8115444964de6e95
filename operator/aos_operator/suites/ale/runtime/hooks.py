"""Calls load() and then start() or evaluate(). On failure, the last line of output says why."""

import asyncio
import contextlib
import importlib.util
import inspect
import json
import logging
import numbers
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from . import cua_bench
from .gaps import Gaps, library_gap
from .session import Session

# Where ALE's tasks put the scripts that they run through the session.
SCRATCH = "/tmp/agenthle_eval/"
ROUNDING = 1e-9
MOST_NOISE_BYTES = 16 * 1024


class Plan(NamedTuple):
    code: str
    task: str
    variants: list[str]
    variant: str
    data_root: str
    folder: str
    reference: str
    work: list[str]
    reward_folder: str


class TaskError(Exception):
    """Its text is the whole explanation."""


def main() -> None:
    code, phase, fields = sys.argv[1:]
    del sys.argv[1:]
    plan, status = Plan(code, **json.loads(fields)), 1
    try:
        {"start": start, "grade": grade}[phase](plan)
        status = 0
    except BaseException as error:  # sys.exit(0) in a task is no success either
        sys.stdout.flush()
        if not isinstance(error, TaskError):
            traceback.print_exc()
        print("\n" + " ".join(_explained(error).split())[:400], file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    # A task's threads and exit handlers must neither hold this up nor have the last word.
    os._exit(status)


def start(plan: Plan) -> None:
    # ALE's own session hides exit codes. Here that would hand the agent a sandbox that was never set up.
    session = Session(reports_exit_codes=True)
    with _quiet_unless_it_fails() as say:
        _prepare_folders(plan)
        module, task = _load(plan)
        if not isinstance(task.description, str) or not task.description.strip():
            raise TaskError("load() gave the task no description")
        if hasattr(module, "start"):
            _call(module.start, task, session)
        for path in session.written:
            if path.startswith(SCRATCH):
                Path(path).unlink(missing_ok=True)
        say(task.description)


def grade(plan: Plan) -> None:
    # cua-bench 0.2.7, which ALE pins, reports 0 for every command. ALE's scores rest on that.
    session = Session(reports_exit_codes=False)
    gaps = Gaps(session, (plan.code, plan.reference))
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    logging.getLogger().addHandler(gaps)
    rewards = Path(plan.reward_folder)
    try:
        _drop_links_to_answers(plan)
        _prepare_folders(plan)
        module, task = _load(plan)
        result = _call(module.evaluate, task, session)
    except Exception as error:
        if gap := next(gaps.found(), None):
            traceback.print_exc()
            raise TaskError(gap) from error
        raise
    finally:
        # Some graders run the agent's code, which could have left a reward of its own.
        session.stop_commands()
        for name in ("reward.json", "reward.txt"):
            (rewards / name).unlink(missing_ok=True)
    score = score_of(result)
    if score < 1 and (gap := next(gaps.found(), None)):
        raise TaskError(gap)
    rewards.mkdir(parents=True, exist_ok=True)
    (rewards / "reward.txt").write_text(f"{score!r}\n")


def score_of(result: Any) -> float:
    """As ALE reads it: a list's first item, a dict's score, or the number itself."""
    score: Any = result.get("score") if isinstance(result, dict) else result
    score = result[0] if isinstance(result, list) and result else score
    score = score.item() if getattr(score, "shape", None) == () else score  # NumPy's and PyTorch's scalars
    if not isinstance(score, numbers.Real) or not -ROUNDING <= float(score) <= 1 + ROUNDING:
        raise TaskError(f"evaluate() gave no score from 0 to 1: it returned {result!r}")
    return min(1.0, max(0.0, float(score)))


def _load(plan: Plan) -> tuple[ModuleType, Any]:
    home = Path(plan.code, "tasks", plan.task)
    os.environ.update(REMOTE_ROOT_DIR=plan.data_root, REMOTE_OUTPUT_DIR="output")
    sys.path[:0] = [str(home), str(home / "scripts")]
    sys.modules["cua_bench"] = cua_bench
    # Named outright, so that no library of the image that is called tasks can take its place.
    package = sys.modules["tasks"] = ModuleType("tasks")
    package.__path__ = [str(Path(plan.code, "tasks"))]
    spec = importlib.util.spec_from_file_location("ale_task", home / "main.py")
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    tasks = list(_call(module.load))
    for task in tasks:
        task.metadata = task.metadata or {}
    return module, _chosen(tasks, plan)


def _chosen(tasks: list[Any], plan: Plan) -> Any:
    """The suite was read without running load(). What was assumed of it must hold."""
    names = [task.metadata.get("variant_name") for task in tasks]
    if len(names) != len(plan.variants) or any(
        name not in (None, expected) for name, expected in zip(names, plan.variants, strict=True)
    ):
        raise TaskError(f"load() gives the variants {names}, but main.py reads as {plan.variants}")
    task = tasks[plan.variants.index(plan.variant)]
    kept = f"{plan.folder}/output"
    if (output := task.metadata.get("remote_output_dir", kept)) != kept:
        raise TaskError(f"load() puts the output in {output}, but only {kept} is kept for grading")
    return task


def _call(hook: Callable[..., Any], *arguments: Any) -> Any:
    result = hook(*arguments)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def _prepare_folders(plan: Plan) -> None:
    for name in ("input", "software", "output"):
        Path(plan.folder, name).mkdir(parents=True, exist_ok=True)
    # ALE's data comes from a bucket, which keeps no modes, so ALE makes all of these executable.
    for folder in (f"{plan.folder}/software", plan.reference):
        for path in _under(folder):
            if not path.is_symlink() and not os.access(path, os.X_OK):
                path.chmod(path.stat().st_mode | 0o111)


def _drop_links_to_answers(plan: Plan) -> None:
    """A link that led nowhere while the agent worked would now make the reference pass as its work."""
    hidden = [Path(os.path.realpath(it)) for it in (plan.reference, plan.code)]
    for work in plan.work:
        for path in filter(Path.is_symlink, (Path(work), *_under(work))):
            target = Path(os.path.realpath(path))
            if any(target.is_relative_to(it) or it.is_relative_to(target) for it in hidden):
                logging.warning("%r is a link to the grader's own files, and is left out", str(path))
                path.unlink()


def _under(folder: str) -> Iterator[Path]:
    if not Path(folder).is_symlink():
        for parent, folders, files in os.walk(folder):
            yield from (Path(parent, name) for name in folders + files)


@contextlib.contextmanager
def _quiet_unless_it_fails() -> Iterator[Callable[[str], None]]:
    """All that set-up prints is the agent's instruction, so only what is said on purpose may get out."""
    with os.fdopen(os.dup(1), "wb") as real, tempfile.TemporaryFile() as noise:

        def say(text: str) -> None:
            real.write(text.encode(errors="replace"))

        for descriptor in (1, 2):
            os.dup2(noise.fileno(), descriptor)
        try:
            yield say
        except BaseException:
            sys.stdout.flush()
            sys.stderr.flush()
            noise.seek(max(0, noise.seek(0, os.SEEK_END) - MOST_NOISE_BYTES))
            shutil.copyfileobj(noise, real)
            for descriptor in (1, 2):
                os.dup2(real.fileno(), descriptor)
            raise


def _explained(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return library_gap(error.name)
    return str(error) if isinstance(error, TaskError) else f"the task raised {type(error).__name__}: {error}"
