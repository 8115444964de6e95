"""What the schema of a check cannot say."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from aos_operator.api.checks import Check, ExactCheck, JsonCheck, MeshCheck, ProbeCheck, TableCheck
from aos_operator.api.model import Model
from aos_operator.api.problems import Problem, suggestion
from aos_operator.suites.strict_json import parse_json
from aos_operator.suites.task import HARNESS_FOLDERS

_KINDS = "exact, hash, number, json, table, mesh, probe and judge"
_LONGEST_FILE_NAME = 255

_Faults = Iterator[tuple[str, str]]  # a field within the check, and what is wrong with it


def column_id(header: str) -> str:
    """The same for headers that differ only in case, spacing, or underscores in place of spaces."""
    return "".join(unicodedata.normalize("NFKC", header).casefold().replace("_", " ").split())


def check_problems(checks: Sequence[Check], references: Collection[str], field: str) -> Iterator[Problem]:
    names = set()
    for index, check in enumerate(checks):
        here = f"{field}[{index}]"
        if check.name in names:
            yield Problem(f"{here}.name", f"another check is called {check.name!r}; give each its own name")
        names.add(check.name)
        if check.weight == 0 and not check.gate:
            yield Problem(f"{here}.weight", "is 0, so the check counts for nothing; raise it, or set gate")
        if len(check.kinds) != 1:
            yield Problem(here, f"give exactly one of {_KINDS}")
        for kind, spec in check.kinds.items():
            for inner, message in _faults(spec, references):
                yield Problem(f"{here}.{kind}.{inner}", message)


def _faults(spec: Model, references: Collection[str]) -> _Faults:
    if (path := getattr(spec, "path", None)) and (fault := _path_fault(path)):
        yield "path", fault
    if (name := getattr(spec, "reference", None)) and name not in references:
        yield "reference", f"the task has no reference {name!r}{suggestion(name, references) or '; add it'}"
    if isinstance(spec, ExactCheck | JsonCheck) and spec.expected is None and spec.reference is None:
        yield "expected", "is required, unless reference is given"
    if isinstance(spec, ExactCheck | JsonCheck | ProbeCheck) and spec.expected is not None and spec.reference:
        yield "reference", "give expected or reference, not both"
    match spec:
        case JsonCheck(expected=str(expected)):
            try:
                parse_json(expected)
            except ValueError as error:
                yield "expected", f"{error}; write it as JSON, with strings in double quotes"
        case TableCheck():
            yield from _table_faults(spec)
        case MeshCheck():
            if spec.within == 0:
                yield "within", "must be more than 0, since STL rounds its coordinates"
            if spec.zero_at is not None and spec.zero_at <= spec.within:
                yield "zeroAt", "must be more than within"
        case ProbeCheck():
            if "\r\n" in spec.command or "\0" in spec.command:
                yield "command", "holds CRLF line ends or a NUL, which a shell misreads; use LF line ends"


def _path_fault(text: str) -> str | None:
    path = PurePosixPath(text)
    if ".." in path.parts or not path.name or text.endswith("/") or path.root == "//":
        return "must be a file's path without '..', such as out/result.csv"
    if any(len(part.encode(errors="replace")) > _LONGEST_FILE_NAME for part in path.parts):
        return f"has a part longer than {_LONGEST_FILE_NAME} bytes; shorten it"
    for folder in HARNESS_FOLDERS:
        if path.is_relative_to(folder) or PurePosixPath(folder).is_relative_to(path):
            return f"overlaps {folder}, which the harness uses; have the output written elsewhere"
    return None


def _table_faults(spec: TableCheck) -> _Faults:
    if spec.keys and spec.ordered:
        yield "ordered", "give keys or ordered, not both"
    if (spec.tolerance or spec.column_tolerances) and not (spec.keys or spec.ordered):
        yield "keys", "a tolerance needs a way to match rows; give keys, or set ordered"
    roles = {
        "keys": spec.keys,
        "ignoreColumns": spec.ignore_columns,
        "textColumns": spec.text_columns,
        "columnTolerances": [it.column for it in spec.column_tolerances],
    }
    taken: dict[str, str] = {}
    for role, names in roles.items():
        counts = Counter(map(column_id, names))
        for identity, name in {column_id(name): name for name in names}.items():
            earlier = taken.setdefault(identity, role)
            if counts[identity] > 1:
                yield role, f"names {name!r} twice; remove one"
            elif earlier != role and (earlier, role) != ("keys", "textColumns"):
                yield role, f"{name!r} is also in {earlier}; remove it from one"
