"""Gives each task and workload of a suite a name of its own. None is dropped for sharing one."""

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
    """What one folder held. With a workload, the tasks are those that it releases."""

    place: str  # relative to the suite
    tasks: Sequence[Task | UnsupportedTask]
    workload: SuiteWorkload | None = None


def assemble_suite(found: Sequence[FolderResult]) -> Suite:
    found = _with_distinct_workloads(found)
    contested = _contested_ids(found)
    by_id: dict[str, Task | UnsupportedTask] = {}
    workloads = []
    for folder in found:
        ids = {}
        for task in folder.tasks:
            named = _qualified(task, folder) if task.id in contested else task
            named = _valid(named, folder.place)
            if named.id in by_id and not (folder.workload and by_id[named.id] == named):
                reason = f"{folder.place}: another task is called {named.id!r}; rename one"
                named = UnsupportedTask(_stand_in(named.id, folder.place, len(by_id)), reason, task.tags)
            by_id[named.id], ids[task.id] = named, named.id
        if workload := folder.workload:
            releases = tuple(Release(ids[it.task], it.due) for it in workload.releases)
            workloads.append(replace(workload, releases=releases))
    return Suite(
        SUITE_FORMAT,
        tuple(it for it in by_id.values() if isinstance(it, Task)),
        tuple(it for it in by_id.values() if isinstance(it, UnsupportedTask)),
        tuple(workloads),
    )


def _with_distinct_workloads(found: Sequence[FolderResult]) -> list[FolderResult]:
    uses = Counter(it.workload.name for it in found if it.workload)

    def distinct(workload: SuiteWorkload | None, place: str) -> SuiteWorkload | None:
        if workload is None or uses[workload.name] == 1:
            return workload
        note = f"this is {place}; another workload is also called {workload.name}"
        return replace(
            workload, name=f"{workload.name[:54]}-{fingerprint(place)}", notes=(*workload.notes, note)
        )

    return [it._replace(workload=distinct(it.workload, it.place)) for it in found]


def _contested_ids(found: Sequence[FolderResult]) -> set[str]:
    """Workloads may share a task. Any other use of one id twice is a contest."""
    claims: dict[str, list[tuple[Task | UnsupportedTask, bool]]] = defaultdict(list)
    for folder in found:
        for task in folder.tasks:
            claims[task.id].append((task, folder.workload is not None))
    return {
        name
        for name, all_claims in claims.items()
        if len(all_claims) > 1 and any(claim != (all_claims[0][0], True) for claim in all_claims)
    }


def _qualified(task: Task | UnsupportedTask, folder: FolderResult) -> Task | UnsupportedTask:
    if folder.workload:
        return replace(task, id=f"{folder.workload.name}/{task.id}")
    is_named_by_folder = f"/{folder.place}".endswith(f"/{task.id}")
    task = replace(task, id=folder.place if is_named_by_folder else f"{folder.place}/{task.id}")
    if isinstance(task, UnsupportedTask):
        return task
    return replace(
        task, notes=(*task.notes, "its id begins with its folder, since another task has its name")
    )


def _valid(task: Task | UnsupportedTask, place: str) -> Task | UnsupportedTask:
    if _VALID_ID.fullmatch(task.id):
        return task
    reason = (
        f"{place}: its id, {one_line(escape_non_utf8(task.id), 60)!r}, must be 1 to {MAX_ID_LENGTH} "
        "characters of UTF-8 with no control characters; rename the task"
    )
    return UnsupportedTask(_stand_in(task.id, place), reason, task.tags)


def _stand_in(name: str, *distinction: object) -> str:
    return f"{sanitize_name(name, 50)}-{fingerprint(escape_non_utf8(name), *distinction)}"
