"""Reads a folder of tasks, in whichever formats it holds."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.suites.ale import read_ale_task
from aos_operator.suites.aos_bench import read_workload
from aos_operator.suites.contents import SuiteContents
from aos_operator.suites.files import RefusedError, require_small_task, shown
from aos_operator.suites.harbor import read_harbor_task
from aos_operator.suites.listing import SUITE_LIMIT
from aos_operator.suites.naming import Found, assemble
from aos_operator.suites.search import Sighting, search
from aos_operator.suites.suite import SUITE_FORMAT, Refusal, Suite, SuiteWorkload
from aos_operator.suites.task import Task

# Given a folder and the suite's root. It returns at most one workload, and may raise RefusedError.
Reader = Callable[[Path, Path, SuiteContents], Sequence[Task | Refusal | SuiteWorkload]]


# By the file that marks a folder. The first that it holds decides.
READERS: dict[str, Reader] = {
    "stream.toml": read_workload,
    "task.toml": read_harbor_task,
    "task_card.json": read_ale_task,
}


def read_folder(path: Path) -> tuple[Suite, SuiteContents]:
    root, contents = Path(os.path.realpath(path)), SuiteContents()
    try:
        suite = assemble(list(_read_all(root, contents)))
    except RefusedError as error:
        raise InvalidInputError([Problem(str(path), error.reason)]) from error
    builds = {environment.build for task in suite.tasks for environment in task.environments}
    contents.build_folders = {digest: it for digest, it in contents.build_folders.items() if digest in builds}
    return suite, contents


def _read_all(root: Path, contents: SuiteContents) -> Iterator[Found]:
    if not (sightings := search(root, READERS)):
        raise RefusedError(f"holds no tasks: no folder in it has any of {', '.join(READERS)}")
    digests: set[str] = set()
    count = size = 0
    for sighting in sightings:
        found = _read(sighting, root, contents)
        for file in _suite_of(found.tasks).files():
            count += 1
            size += 0 if file.digest in digests else file.size  # equal files are stored once
            digests.add(file.digest)
        if excess := SUITE_LIMIT.excess(count, size):
            raise RefusedError(f"{excess}; split it, or move data into images")
        yield found


def _read(sighting: Sighting, root: Path, contents: SuiteContents) -> Found:
    folder, place = sighting.folder, shown(sighting.folder, root)
    if sighting.fault:
        return Found(place, [Refusal(folder.name, sighting.fault)])
    try:
        items = READERS[sighting.marker](folder, root, contents)
    except (RefusedError, InvalidInputError) as error:
        items = [Refusal(folder.name, str(error))]
    tasks = [_within_limit(it, folder, root) for it in items if not isinstance(it, SuiteWorkload)]
    return Found(place, tasks, next((it for it in items if isinstance(it, SuiteWorkload)), None))


def _within_limit(task: Task | Refusal, folder: Path, root: Path) -> Task | Refusal:
    try:
        require_small_task(set(_suite_of([task]).files()), folder, root)
    except RefusedError as error:
        return Refusal(task.id, error.reason, task.tags)
    return task


def _suite_of(tasks: Sequence[Task | Refusal]) -> Suite:
    return Suite(SUITE_FORMAT, tuple(task for task in tasks if isinstance(task, Task)))
