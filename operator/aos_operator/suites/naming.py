"""Assembles a suite from its folders, and gives each task and workload a unique name.

When names collide they are made longer. Nothing is dropped for sharing a name.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator.api.names import fingerprint, sanitize_name
from aos_operator.stream.text import one_line
from aos_operator.suites.paths import escape_non_utf8
from aos_operator.suites.suite import SUITE_FORMAT, Release, Suite, SuiteWorkload, UnsupportedTask
from aos_operator.suites.task import Task

MAX_ID_LENGTH = 200
_VALID_ID = re.compile(rf"[^\x00-\x1f\x7f\ud800-\udfff]{{1,{MAX_ID_LENGTH}}}")


class FolderResult(NamedTuple):
    """What a reader found in one folder. If there is a workload, `tasks` are the tasks that it releases."""

    path: str  # of the folder, relative to the suite
    tasks: Sequence[Task | UnsupportedTask]
    workload: SuiteWorkload | None = None


def assemble_suite(results: Sequence[FolderResult]) -> Suite:
    results = _with_distinct_workloads(results)
    conflicting = _conflicting_ids(results)
    by_id: dict[str, Task | UnsupportedTask] = {}
    workloads = []
    for folder in results:
        new_ids = {}
        for task in folder.tasks:
            renamed = _qualify_id(task, folder) if task.id in conflicting else task
            renamed = _require_valid_id(renamed, folder.path)
            if renamed.id in by_id and not (folder.workload and by_id[renamed.id] == renamed):
                reason = f"{folder.path}: another task is called {renamed.id!r}; rename one"
                renamed = UnsupportedTask(
                    _substitute_id(renamed.id, folder.path, len(by_id)), reason, task.tags
                )
            by_id[renamed.id], new_ids[task.id] = renamed, renamed.id
        if workload := folder.workload:
            releases = tuple(Release(new_ids[it.task], it.due) for it in workload.releases)
            workloads.append(replace(workload, releases=releases))
    return Suite(
        SUITE_FORMAT,
        tuple(it for it in by_id.values() if isinstance(it, Task)),
        tuple(it for it in by_id.values() if isinstance(it, UnsupportedTask)),
        tuple(workloads),
    )


def _with_distinct_workloads(results: Sequence[FolderResult]) -> list[FolderResult]:
    uses = Counter(it.workload.name for it in results if it.workload)

    def distinct(workload: SuiteWorkload | None, path: str) -> SuiteWorkload | None:
        if workload is None or uses[workload.name] == 1:
            return workload
        note = f"this is {path}; another workload is also called {workload.name}"
        return replace(
            workload, name=f"{workload.name[:54]}-{fingerprint(path)}", notes=(*workload.notes, note)
        )

    return [it._replace(workload=distinct(it.workload, it.path)) for it in results]


def _conflicting_ids(results: Sequence[FolderResult]) -> set[str]:
    """Return the ids that more than one task uses. An identical task in several workloads counts as one."""
    uses_by_id: dict[str, list[tuple[Task | UnsupportedTask, bool]]] = defaultdict(list)
    for folder in results:
        for task in folder.tasks:
            uses_by_id[task.id].append((task, folder.workload is not None))
    return {
        name
        for name, uses in uses_by_id.items()
        if len(uses) > 1 and any(use != (uses[0][0], True) for use in uses)
    }


def _qualify_id(task: Task | UnsupportedTask, folder: FolderResult) -> Task | UnsupportedTask:
    """Prefix the task's id with the name of its workload or the path of its folder."""
    if folder.workload:
        return replace(task, id=f"{folder.workload.name}/{task.id}")
    is_named_by_folder = f"/{folder.path}".endswith(f"/{task.id}")
    task = replace(task, id=folder.path if is_named_by_folder else f"{folder.path}/{task.id}")
    if isinstance(task, UnsupportedTask):
        return task
    return replace(
        task, notes=(*task.notes, "its id begins with its folder, since another task has its name")
    )


def _require_valid_id(task: Task | UnsupportedTask, path: str) -> Task | UnsupportedTask:
    if _VALID_ID.fullmatch(task.id):
        return task
    reason = (
        f"{path}: its id, {one_line(escape_non_utf8(task.id), 60)!r}, must be 1 to {MAX_ID_LENGTH} "
        "characters of UTF-8 with no control characters; rename the task"
    )
    return UnsupportedTask(_substitute_id(task.id, path), reason, task.tags)


def _substitute_id(name: str, *distinction: object) -> str:
    """Make a valid, unique id for a task whose own id cannot be used."""
    return f"{sanitize_name(name, 50)}-{fingerprint(escape_non_utf8(name), *distinction)}"
