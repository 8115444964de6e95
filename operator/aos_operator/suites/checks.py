"""Validates a task's declarative checks, whether inline or in checks.yaml, and turns them into a Grader."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

from aos_operator.api import units
from aos_operator.api.checks import Check, CheckList, CheckSpec, FieldErrors
from aos_operator.api.model import Model
from aos_operator.api.problems import InvalidInputError, Problem, did_you_mean
from aos_operator.api.schema import parse_spec
from aos_operator.api.yaml_text import Document, parse_documents
from aos_operator.suites.files import read_bytes, read_files
from aos_operator.suites.paths import UnsupportedError, display_path
from aos_operator.suites.suite import SuiteContents
from aos_operator.suites.task import Artifact, Checks, File, Grader, Hook, find_overlapping_harness_folder

_MAX_FILE_NAME_BYTES = 255


CHECKS_FILE = "checks.yaml"
REFERENCE_FOLDER = "reference"


class ChecksFile(Model):
    """The content of checks.yaml."""

    version: Literal[1]
    checks: CheckList


def checks_grader(
    checks: Sequence[Check], references: tuple[File, ...], timeout: float, field: str
) -> tuple[Grader, tuple[Artifact, ...]]:
    """Return the grader, and the output files that it reads as artifacts. `field` is the path of the list."""
    if problems := list(find_check_problems(checks, {file.path for file in references}, field)):
        raise InvalidInputError(problems)
    probes = (check.probe for check in checks if check.probe)
    declared = Checks(
        # Defaults are omitted, so that adding a field to a check does not change existing suites' digests.
        specs=tuple(check.model_dump(mode="json", exclude_defaults=True) for check in checks),
        references=references,
        probes=tuple(Hook(it.command, units.parse_duration(it.timeout), it.user) for it in probes),
        asks_judge=any(check.judge for check in checks),
    )
    paths = (getattr(check.kinds[check.kind], "path", None) for check in checks)
    sources = dict.fromkeys(str(PurePosixPath(path)) for path in paths if path)
    return Grader(timeout, checks=declared), tuple(map(Artifact, sources))


def read_checks(
    folder: Path, root: Path, contents: SuiteContents, timeout: float
) -> tuple[Grader, tuple[Artifact, ...]]:
    """Read a task's checks.yaml and reference/ folder. Raises InvalidInputError, naming the file and line."""
    name = display_path(folder / CHECKS_FILE, root)
    try:
        data = read_bytes(folder / CHECKS_FILE, root)
        references = read_files(folder / REFERENCE_FOLDER, root, contents)
    except UnsupportedError as error:
        raise InvalidInputError([Problem("", error.reason)]) from error
    document = _only_document(data, name)
    try:
        return checks_grader(parse_spec(ChecksFile, document.content).checks, references, timeout, "checks")
    except InvalidInputError as error:
        raise InvalidInputError([_with_location(it, name, document) for it in error.problems]) from error


def _only_document(data: bytes, name: str) -> Document:
    try:
        documents = parse_documents(data)
    except InvalidInputError as error:
        raise InvalidInputError([Problem(name, line) for line in error.lines]) from error
    if len(documents) != 1 or not isinstance(documents[0].content, dict):
        raise InvalidInputError([Problem(name, "must be one mapping, with `version: 1` and `checks:`")])
    return documents[0]


def _with_location(problem: Problem, name: str, document: Document) -> Problem:
    field = problem.field.removeprefix("spec.")
    return Problem(f"{name}:{document.line_of(field)}: {field}", problem.message)


def find_check_problems(
    checks: Sequence[Check], references: Collection[str], field: str
) -> Iterator[Problem]:
    """Report the errors that the checks' schema cannot express. `field` is the path of the list."""
    names = set()
    for index, check in enumerate(checks):
        check_field = f"{field}[{index}]"
        if check.name in names:
            yield Problem(
                f"{check_field}.name", f"another check is called {check.name!r}; give each its own name"
            )
        names.add(check.name)
        if check.weight == 0 and not check.gate:
            yield Problem(
                f"{check_field}.weight", "is 0, so the check counts for nothing; raise it, or set gate"
            )
        if len(check.kinds) != 1:
            *others, last = Check.known_kinds()
            yield Problem(check_field, f"give exactly one of {', '.join(others)} and {last}")
        for kind, spec in check.kinds.items():
            for inner_field, message in _field_errors(spec, references):
                yield Problem(f"{check_field}.{kind}.{inner_field}", message)


def _field_errors(spec: CheckSpec, references: Collection[str]) -> FieldErrors:
    if (path := getattr(spec, "path", None)) and (message := _path_error(path)):
        yield "path", message
    if (name := getattr(spec, "reference", None)) and name not in references:
        yield "reference", f"the task has no reference {name!r}{did_you_mean(name, references) or '; add it'}"
    yield from spec.field_errors()


def _path_error(text: str) -> str | None:
    path = PurePosixPath(text)
    if ".." in path.parts or not path.name or text.endswith("/") or path.root == "//":
        return "must be a file's path without '..', such as out/result.csv"
    if any(len(part.encode(errors="replace")) > _MAX_FILE_NAME_BYTES for part in path.parts):
        return f"has a part longer than {_MAX_FILE_NAME_BYTES} bytes; shorten it"
    if folder := find_overlapping_harness_folder(path):
        return f"overlaps {folder}, which the harness uses; have the output written elsewhere"
    return None
