"""What the schema of a check cannot say, whatever its kind."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from aos_operator.api.checks import Check, CheckSpec, Faults
from aos_operator.api.problems import Problem, suggestion
from aos_operator.suites.task import find_overlapping_harness_folder

_LONGEST_FILE_NAME = 255


def find_check_problems(
    checks: Sequence[Check], references: Collection[str], field: str
) -> Iterator[Problem]:
    names = set()
    for index, check in enumerate(checks):
        here = f"{field}[{index}]"
        if check.name in names:
            yield Problem(f"{here}.name", f"another check is called {check.name!r}; give each its own name")
        names.add(check.name)
        if check.weight == 0 and not check.gate:
            yield Problem(f"{here}.weight", "is 0, so the check counts for nothing; raise it, or set gate")
        if len(check.kinds) != 1:
            *others, last = Check.known_kinds()
            yield Problem(here, f"give exactly one of {', '.join(others)} and {last}")
        for kind, spec in check.kinds.items():
            for inner, message in _faults(spec, references):
                yield Problem(f"{here}.{kind}.{inner}", message)


def _faults(spec: CheckSpec, references: Collection[str]) -> Faults:
    if (path := getattr(spec, "path", None)) and (fault := _path_fault(path)):
        yield "path", fault
    if (name := getattr(spec, "reference", None)) and name not in references:
        yield "reference", f"the task has no reference {name!r}{suggestion(name, references) or '; add it'}"
    yield from spec.faults()


def _path_fault(text: str) -> str | None:
    path = PurePosixPath(text)
    if ".." in path.parts or not path.name or text.endswith("/") or path.root == "//":
        return "must be a file's path without '..', such as out/result.csv"
    if any(len(part.encode(errors="replace")) > _LONGEST_FILE_NAME for part in path.parts):
        return f"has a part longer than {_LONGEST_FILE_NAME} bytes; shorten it"
    if folder := find_overlapping_harness_folder(path):
        return f"overlaps {folder}, which the harness uses; have the output written elsewhere"
    return None
