"""Reads a folder as a suite: finds the tasks and workloads in it, and passes each to its format's reader."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.suites.ale import read_ale_task
from aos_operator.suites.aos_bench import read_workload
from aos_operator.suites.files import require_small_task
from aos_operator.suites.harbor import read_harbor_task
from aos_operator.suites.mlperf.reader import SUFFIX
from aos_operator.suites.naming import FolderResult, assemble_suite
from aos_operator.suites.paths import (
    SKIPPED_NAMES,
    SUITE_LIMIT,
    UnsupportedError,
    display_path,
    require_inside,
)
from aos_operator.suites.suite import SUITE_FORMAT, Suite, SuiteContents, SuiteWorkload, UnsupportedTask
from aos_operator.suites.task import Task

MAX_SEARCH_DEPTH = 32
MAX_SEARCHED_FOLDERS = 100_000

_SKIPPED_FOLDERS = SKIPPED_NAMES | {"node_modules", "lost+found"}


# A reader takes a folder and the suite's root. It returns at most one workload, or raises UnsupportedError.
Reader = Callable[[Path, Path, SuiteContents], Sequence[Task | UnsupportedTask | SuiteWorkload]]


# The reader for each marker file. If a folder has several markers, the first one here wins.
READERS: dict[str, Reader] = {
    "stream.toml": read_workload,
    "task.toml": read_harbor_task,
    "task_card.json": read_ale_task,
}


class Candidate(NamedTuple):
    """A folder that is a task or a workload, or that looks as if it was meant to be one."""

    folder: Path
    marker: str = ""  # the file that identifies its format, such as task.toml
    problem: str = ""  # if it has no marker: why it cannot be read as a task


def read_folder(path: Path) -> tuple[Suite, SuiteContents]:
    """Read a suite. A task that cannot be run becomes an UnsupportedTask instead of an error.

    Raises InvalidInputError only if the folder as a whole cannot be used.
    """
    root, contents = Path(os.path.realpath(path)), SuiteContents()
    try:
        suite = assemble_suite(list(_read_all(root, contents)))
    except UnsupportedError as error:
        raise InvalidInputError([Problem(str(path), error.reason)]) from error
    builds = {environment.build for task in suite.tasks for environment in task.environments}
    contents.build_folders = {digest: it for digest, it in contents.build_folders.items() if digest in builds}
    return suite, contents


def _read_all(root: Path, contents: SuiteContents) -> Iterator[FolderResult]:
    if not (candidates := find_candidates(root, READERS)):
        recorded = min(root.glob(f"*{SUFFIX}"), default=None)
        hint = f"; to replay {display_path(recorded, root)}, give that file" if recorded else ""
        raise UnsupportedError(f"holds no tasks: no folder in it has any of {', '.join(READERS)}{hint}")
    digests: set[str] = set()
    count = size = 0
    for candidate in candidates:
        result = _read_candidate(candidate, root, contents)
        for file in _suite_of(result.tasks).files():
            count += 1
            size += 0 if file.digest in digests else file.size  # equal files are stored once
            digests.add(file.digest)
        if excess := SUITE_LIMIT.excess(count, size):
            raise UnsupportedError(f"{excess}; split it, or move data into images")
        yield result


def _read_candidate(candidate: Candidate, root: Path, contents: SuiteContents) -> FolderResult:
    folder, relative_path = candidate.folder, display_path(candidate.folder, root)
    if candidate.problem:
        return FolderResult(relative_path, [UnsupportedTask(folder.name, candidate.problem)])
    try:
        items = READERS[candidate.marker](folder, root, contents)
    except (UnsupportedError, InvalidInputError) as error:
        items = [UnsupportedTask(folder.name, str(error))]
    tasks = [_enforce_task_limit(it, folder, root) for it in items if not isinstance(it, SuiteWorkload)]
    return FolderResult(
        relative_path, tasks, next((it for it in items if isinstance(it, SuiteWorkload)), None)
    )


def _enforce_task_limit(task: Task | UnsupportedTask, folder: Path, root: Path) -> Task | UnsupportedTask:
    try:
        require_small_task(set(_suite_of([task]).files()), folder, root)
    except UnsupportedError as error:
        return UnsupportedTask(task.id, error.reason, task.tags)
    return task


def _suite_of(tasks: Sequence[Task | UnsupportedTask]) -> Suite:
    return Suite(SUITE_FORMAT, tuple(task for task in tasks if isinstance(task, Task)))


def find_candidates(root: Path, markers: Collection[str]) -> list[Candidate]:
    """Find the candidates, in path order. Hidden folders and the insides of tasks are not searched."""
    try:
        os.scandir(root).close()
    except FileNotFoundError as error:
        raise UnsupportedError("there is no such folder") from error
    except NotADirectoryError as error:
        message = f"is a file; give the folder that holds it, or a file of trajectories ending in {SUFFIX}"
        raise UnsupportedError(message) from error
    except OSError as error:
        raise UnsupportedError(f"cannot be read: {error.strerror}") from error
    return _Search(root, markers, count()).visit(root, depth=0, is_link=False)


class _Search(NamedTuple):
    root: Path
    markers: Collection[str]
    visits: Iterator[int]  # counts the folders searched so far

    def visit(self, folder: Path, depth: int, is_link: bool) -> list[Candidate]:
        if depth > MAX_SEARCH_DEPTH or next(self.visits) > MAX_SEARCHED_FOLDERS:
            raise UnsupportedError(
                f"is over {MAX_SEARCH_DEPTH} folders deep, or has over {MAX_SEARCHED_FOLDERS:,}; "
                "give a folder that holds only tasks"
            )
        try:
            if is_link:
                require_inside(folder, self.root)
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except UnsupportedError as error:
            return [Candidate(folder, problem=error.reason)]
        except OSError as error:
            return [
                Candidate(
                    folder, problem=f"{display_path(folder, self.root)} cannot be read: {error.strerror}"
                )
            ]
        if marker := next((it for it in self.markers if it in entries), None):
            return [Candidate(folder, marker)]
        candidates = []
        # Do not descend through a link: its target is inside the suite, so it is searched anyway.
        for name, entry in sorted(entries.items()) if not is_link else ():
            if not name.startswith(".") and name not in _SKIPPED_FOLDERS and os.path.isdir(entry):  # noqa: PTH112
                candidates += self.visit(folder / name, depth + 1, entry.is_symlink())
        if not any(it.marker for it in candidates) and (problem := self._near_miss(entries.keys())):
            return [Candidate(folder, problem=f"{display_path(folder, self.root)} {problem}")]
        return candidates

    def _near_miss(self, names: Collection[str]) -> str:
        """Explain what is wrong with a folder that nearly is a task, or return ""."""
        for name in sorted(names):
            if name.lower() in self.markers:
                return f"has {name}; rename it to {name.lower()}"
        if "task.yaml" in names and ("run-tests.sh" in names or "tests" in names):
            return "is in Terminal-Bench 1's layout, with a task.yaml; convert it with `harbor task migrate`"
        if "instruction.md" in names and any(it in names for it in ("tests", "environment", "checks.yaml")):
            return "has an instruction.md and no task.toml; add one, which may be empty"
        return ""
