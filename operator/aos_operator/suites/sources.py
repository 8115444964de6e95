"""Reads the suites that need neither the store nor the network: local, inline and built-in ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from aos_operator.api import units
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.schema import parse_spec
from aos_operator.api.suite import BuiltinSuite, InlineTask, SuiteSource
from aos_operator.api.yaml_text import parse_documents
from aos_operator.suites.checks import checks_grader
from aos_operator.suites.folder import read_folder
from aos_operator.suites.mlperf.reader import is_trajectory_file, read_trajectories
from aos_operator.suites.suite import SUITE_FORMAT, Suite, SuiteContents
from aos_operator.suites.task import (
    HARNESS_FOLDERS,
    SOLUTION_SCRIPT,
    TEST_SCRIPT,
    TESTS_FOLDER,
    Artifact,
    Desktop,
    Environment,
    File,
    Grader,
    Solution,
    Step,
    Task,
    Upload,
)
from aos_operator.suites.task_reader import inline_script_problem

_MAX_FILE_NAME_BYTES = 255


def read_path(path: Path) -> tuple[Suite, SuiteContents]:
    """Read a folder of tasks, or a file of recorded conversations. Raises InvalidInputError."""
    return read_trajectories(path) if is_trajectory_file(path) else read_folder(path)


def is_inline_or_builtin(source: SuiteSource) -> bool:
    return source.builtin is not None or source.tasks is not None


def read_inline_or_builtin(source: SuiteSource) -> tuple[Suite, SuiteContents]:
    if source.builtin in (BuiltinSuite.STARTER, BuiltinSuite.DESKTOP):
        return read_folder(Path(__file__).with_name(source.builtin.value))
    if source.builtin is BuiltinSuite.TINY:
        (document,) = parse_documents(Path(__file__).with_name("tiny.yaml").read_bytes())
        source = parse_spec(SuiteSource, document.content)
    assert source.tasks is not None
    contents = SuiteContents()
    return Suite(SUITE_FORMAT, tuple(read_inline(source.tasks, contents))), contents


def read_inline(tasks: Sequence[InlineTask], contents: SuiteContents) -> list[Task]:
    if problems := list(_inline_problems(tasks)):
        raise InvalidInputError(problems)
    return [_build_task(task, _task_field(index), contents) for index, task in enumerate(tasks)]


def _task_field(index: int) -> str:
    return f"spec.suite.tasks[{index}]"


def _build_task(task: InlineTask, field: str, contents: SuiteContents) -> Task:
    cpu, memory = task.resources.cpu, task.resources.memory
    grader, checked_paths = _build_grader(task, field, contents)
    environment = Environment(
        image=task.image,
        workdir=task.workdir,
        millicores=units.parse_millicores(cpu) if cpu else None,
        memory_bytes=units.parse_bytes(memory) if memory else None,
        inputs=_build_uploads(task.files, contents),
    )
    step = Step(
        instruction=task.instruction,
        grader=grader,
        timeout=units.parse_duration(task.timeout) if task.timeout else None,
        solution=Solution(_add_script(SOLUTION_SCRIPT, task.solution, contents)) if task.solution else None,
        artifacts=(*map(Artifact, task.artifacts), *checked_paths),
    )
    wanted = task.desktop
    desktop = Desktop(wanted.width, wanted.height, tuple(wanted.programs)) if wanted else None
    return Task(task.id, environment, (step,), tags=tuple(task.tags), desktop=desktop)


def _build_grader(
    task: InlineTask, field: str, contents: SuiteContents
) -> tuple[Grader, tuple[Artifact, ...]]:
    timeout = units.parse_duration(task.test_timeout)
    if task.test is not None:
        tests = Upload(TESTS_FOLDER, _add_script(TEST_SCRIPT, task.test, contents))
        return Grader(timeout, (tests,), exit_code_counts=True), ()
    references = tuple(contents.add(name, text.encode()) for name, text in sorted(task.references.items()))
    return checks_grader(task.checks or [], references, timeout, f"{field}.checks")


def _add_script(name: str, text: str, contents: SuiteContents) -> tuple[File]:
    text = text if text.startswith("#!") else f"#!/bin/sh\n{text}"
    return (contents.add(name, text.encode(), executable=True),)


def _build_uploads(files: Mapping[str, str], contents: SuiteContents) -> tuple[Upload, ...]:
    by_folder: dict[str, list[File]] = defaultdict(list)
    for name, text in sorted(files.items()):
        path = PurePosixPath(name)
        by_folder[str(path.parent)].append(
            contents.add(path.name, text.encode(), executable=text.startswith("#!"))
        )
    return tuple(Upload(folder, tuple(files)) for folder, files in by_folder.items())


def _inline_problems(tasks: Sequence[InlineTask]) -> Iterator[Problem]:
    """Report the errors in inline tasks that their schema cannot express."""
    seen = set()
    for index, task in enumerate(tasks):
        field = _task_field(index)
        if task.id in seen:
            yield Problem(f"{field}.id", f"another task is called {task.id!r}; give each its own id")
        seen.add(task.id)
        if (task.test is None) == (task.checks is None):
            yield Problem(f"{field}.test", "give exactly one of test and checks")
        if task.references and task.checks is None:
            yield Problem(f"{field}.references", "only checks read them; put what a test needs in the test")
        for name, script in (("test", task.test), ("solution", task.solution)):
            if script and (problem := inline_script_problem(script)):
                yield Problem(f"{field}.{name}", problem)
        for name, files, root in (("files", task.files, "/"), ("references", task.references, "")):
            folders = {parent for path in files for parent in PurePosixPath(path).parents}
            for path in files:
                if error := _path_error(path, root, folders):
                    yield Problem(f"{field}.{name}", f"{path!r} {error}")


def _path_error(name: str, root: str, folders: set[PurePosixPath]) -> str | None:
    """Explain what is wrong with a file's path, if anything. `root` is "/" if the path must be absolute."""
    path = PurePosixPath(name)
    if path.root != root or ".." in path.parts or "\0" in name or name.endswith("/") or not path.name:
        if root:
            return "must be a file's absolute path without '..', such as /workspace/notes.txt"
        return "must be a file's name without '..', such as expected.csv"
    if any(len(part.encode()) > _MAX_FILE_NAME_BYTES for part in path.parts):
        return f"has a part longer than {_MAX_FILE_NAME_BYTES} bytes; shorten it"
    if path in folders:
        return "is also the folder of another file; rename one"
    if reserved := next((folder for folder in HARNESS_FOLDERS if path.is_relative_to(folder)), None):
        return f"is under {reserved}, which the harness uses; put it elsewhere"
    return None
