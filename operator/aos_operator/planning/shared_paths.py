"""Validates that tasks which share a container do not declare the same paths for different content.

One task would overwrite the other's input or answer, and the agent would be blamed for the loss.
"""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from aos_operator.api.problems import Problem
from aos_operator.planning.plan import RunPlan
from aos_operator.stream.terms import Sharing
from aos_operator.stream.text import one_line
from aos_operator.suites.task import ARTIFACTS_FOLDER, Task

# By path: what identifies an input's content, or None for what the task changes. A relative path is under
# the image's working directory.
_Claims = Mapping[str, str | None]


def shared_path_problems(plan: RunPlan) -> Iterator[Problem]:
    """Report one clash for each workload."""
    if not plan.policies or plan.machine.sharing is not Sharing.CONTAINER:
        return
    # The definitions lack the run's grading.artifacts, which every task has and which say nothing of one.
    claims = {task: _claims(plan.definitions[task]) for task in plan.used_tasks}
    for workload in plan.workloads.values():
        if clash := next(_clashes(plan.task_ids(workload), claims), None):
            first, second, path = clash
            yield Problem(
                "spec.machine.sharing",
                f"tasks {first!r} and {second!r} of workload {workload.name} both have an input or artifact "
                f"at {one_line(path, 200)}, so one could overwrite the other's; use sharing: Pod",
            )


def _claims(task: Task) -> _Claims:
    claims: dict[str, str | None] = {}

    def claim(content: str | None, *parts: str) -> None:
        path = posixpath.normpath(posixpath.join(task.environment.workdir or "", *parts))
        claims[path] = content if claims.get(path, content) == content else None

    for upload in (*task.environment.inputs, *(it for step in task.steps for it in step.inputs)):
        if upload.data:
            claim(f"data {upload.data}", upload.folder)
        for file in upload.files:
            claim(file.digest, upload.folder, file.path)
    for artifact in (it for step in task.steps for it in step.artifacts):
        if not artifact.service and artifact.source != ARTIFACTS_FOLDER:
            claim(None, artifact.source)
    return claims


def _clashes(tasks: Sequence[str], claims: Mapping[str, _Claims]) -> Iterator[tuple[str, str, str]]:
    holders: dict[str, list[str]] = {}  # two for each path are enough to find one that is another task
    for task in tasks:
        for path, content in claims[task].items():
            earlier = holders.setdefault(path, [])
            if earlier and (content is None or content != claims[earlier[0]][path]):
                yield earlier[0], task, path
            earlier[1:] = [task]
    for task in tasks:
        for path in claims[task]:
            for folder in _folders_above(path):
                yield from ((other, task, path) for other in holders.get(folder, ()) if other != task)


def _folders_above(path: str) -> Iterator[str]:
    while (folder := posixpath.dirname(path) or ".") != path:
        yield folder
        path = folder
