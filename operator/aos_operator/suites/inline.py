"""Tasks written out in a run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from aos_operator.api import units
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.suite import InlineTask
from aos_operator.suites.contents import Contents
from aos_operator.suites.task import DEFAULT_IMAGE, SOLUTION_SCRIPT, TEST_SCRIPT, File, Grader, Task, Upload

# The harness empties or mounts these, so an input there would vanish or could not be written.
_HARNESS_FOLDERS = ("/aos", "/tests", "/solution", "/logs/verifier")
_LONGEST_FILE_NAME = 255


def read_inline(tasks: Sequence[InlineTask], contents: Contents) -> list[Task]:
    if problems := list(_problems(tasks)):
        raise InvalidInputError(problems)
    return [_task(task, contents) for task in tasks]


def _task(task: InlineTask, contents: Contents) -> Task:
    cpu, memory = task.resources.cpu, task.resources.memory
    return Task(
        id=task.id,
        instruction=task.instruction,
        image=task.image or DEFAULT_IMAGE,
        workdir=task.workdir,
        millicores=units.millicores(cpu) if cpu else None,
        memory_bytes=units.byte_count(memory) if memory else None,
        timeout=units.seconds(task.timeout) if task.timeout else None,
        inputs=_uploads(task.files, contents),
        solution=_script(SOLUTION_SCRIPT, task.solution, contents) if task.solution else (),
        grader=Grader(
            _script(TEST_SCRIPT, task.test, contents), units.seconds(task.test_timeout), exit_code_counts=True
        ),
    )


def _script(name: str, text: str, contents: Contents) -> tuple[File]:
    text = text if text.startswith("#!") else f"#!/bin/sh\n{text}"
    return (contents.add(name, text.encode(), executable=True),)


def _uploads(files: Mapping[str, str], contents: Contents) -> tuple[Upload, ...]:
    by_folder: dict[str, list[File]] = defaultdict(list)
    for name, text in sorted(files.items()):
        path = PurePosixPath(name)
        by_folder[str(path.parent)].append(
            contents.add(path.name, text.encode(), executable=text.startswith("#!"))
        )
    return tuple(Upload(folder, tuple(files)) for folder, files in by_folder.items())


def _problems(tasks: Sequence[InlineTask]) -> Iterator[Problem]:
    seen = set()
    for index, task in enumerate(tasks):
        field = f"spec.suite.tasks[{index}]"
        if task.id in seen:
            yield Problem(f"{field}.id", f"another task is called {task.id!r}; give each its own id")
        seen.add(task.id)
        folders = {parent for name in task.files for parent in PurePosixPath(name).parents}
        for name in task.files:
            if fault := _path_fault(name, folders):
                yield Problem(f"{field}.files", f"{name!r} {fault}")


def _path_fault(name: str, folders: set[PurePosixPath]) -> str | None:
    path = PurePosixPath(name)
    if path.root != "/" or ".." in path.parts or "\0" in name or name.endswith("/") or not path.name:
        return "must be a file's absolute path without '..', such as /workspace/notes.txt"
    if any(len(part.encode()) > _LONGEST_FILE_NAME for part in path.parts):
        return f"has a part longer than {_LONGEST_FILE_NAME} bytes; shorten it"
    if path in folders:
        return "is also the folder of another file; rename one"
    if taken := next((folder for folder in _HARNESS_FOLDERS if path.is_relative_to(folder)), None):
        return f"is under {taken}, which the harness uses; put it elsewhere"
    return None
