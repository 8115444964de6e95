"""Gives each task and workload of a suite a name of its own. None is dropped for sharing one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator.api.names import fingerprint, hint
from aos_operator.stream.text import one_line
from aos_operator.suites.paths import encodable
from aos_operator.suites.suite import SUITE_FORMAT, Refusal, Release, Suite, SuiteWorkload
from aos_operator.suites.task import Task

LONGEST_ID = 200
_VALID_ID = re.compile(rf"[^\x00-\x1f\x7f\ud800-\udfff]{{1,{LONGEST_ID}}}")


class Found(NamedTuple):
    """What one folder held. With a workload, the tasks are those that it releases."""

    place: str  # relative to the suite
    tasks: Sequence[Task | Refusal]
    workload: SuiteWorkload | None = None


def assemble(found: Sequence[Found]) -> Suite:
    found = _with_distinct_workloads(found)
    contested = _contested_ids(found)
    by_id: dict[str, Task | Refusal] = {}
    workloads = []
    for folder in found:
        ids = {}
        for task in folder.tasks:
            named = _qualified(task, folder) if task.id in contested else task
            named = _valid(named, folder.place)
            if named.id in by_id and not (folder.workload and by_id[named.id] == named):
                reason = f"{folder.place}: another task is called {named.id!r}; rename one"
                named = Refusal(_stand_in(named.id, folder.place, len(by_id)), reason, task.tags)
            by_id[named.id], ids[task.id] = named, named.id
        if workload := folder.workload:
            releases = tuple(Release(ids[it.task], it.due) for it in workload.releases)
            workloads.append(replace(workload, releases=releases))
    return Suite(
        SUITE_FORMAT,
        tuple(it for it in by_id.values() if isinstance(it, Task)),
        tuple(it for it in by_id.values() if isinstance(it, Refusal)),
        tuple(workloads),
    )


def _with_distinct_workloads(found: Sequence[Found]) -> list[Found]:
    uses = Counter(it.workload.name for it in found if it.workload)

    def distinct(workload: SuiteWorkload | None, place: str) -> SuiteWorkload | None:
        if workload is None or uses[workload.name] == 1:
            return workload
        note = f"this is {place}; another workload is also called {workload.name}"
        return replace(
            workload, name=f"{workload.name[:54]}-{fingerprint(place)}", notes=(*workload.notes, note)
        )

    return [it._replace(workload=distinct(it.workload, it.place)) for it in found]


def _contested_ids(found: Sequence[Found]) -> set[str]:
    """Workloads may share a task. Any other use of one id twice is a contest."""
    claims: dict[str, list[tuple[Task | Refusal, bool]]] = defaultdict(list)
    for folder in found:
        for task in folder.tasks:
            claims[task.id].append((task, folder.workload is not None))
    return {
        name
        for name, all_claims in claims.items()
        if len(all_claims) > 1 and any(claim != (all_claims[0][0], True) for claim in all_claims)
    }


def _qualified(task: Task | Refusal, folder: Found) -> Task | Refusal:
    if folder.workload:
        return replace(task, id=f"{folder.workload.name}/{task.id}")
    is_named_by_folder = f"/{folder.place}".endswith(f"/{task.id}")
    task = replace(task, id=folder.place if is_named_by_folder else f"{folder.place}/{task.id}")
    if isinstance(task, Refusal):
        return task
    return replace(
        task, notes=(*task.notes, "its id begins with its folder, since another task has its name")
    )


def _valid(task: Task | Refusal, place: str) -> Task | Refusal:
    if _VALID_ID.fullmatch(task.id):
        return task
    reason = (
        f"{place}: its id, {one_line(encodable(task.id), 60)!r}, must be 1 to {LONGEST_ID} characters of "
        "UTF-8 with no control characters; rename the task"
    )
    return Refusal(_stand_in(task.id, place), reason, task.tags)


def _stand_in(name: str, *distinction: object) -> str:
    return f"{hint(name, 50)}-{fingerprint(encodable(name), *distinction)}"
