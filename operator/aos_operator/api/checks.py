"""Declarative checks.

They sit in long lists, where CEL rules would pass the API server's cost limit. So whatever involves
two fields is checked by a kind's `faults`, when the suite is read.
"""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from functools import cache
from typing import Annotated, Any, NoReturn

from pydantic import Field, StrictBool, StrictFloat, StrictInt

from aos_operator.api.model import Model
from aos_operator.api.problems import invisible_character_hint
from aos_operator.api.units import ListItemOffset


def parse_strict_json(text: str) -> Any:
    """Numbers become Decimals. Raises ValueError, in words that follow the file's name."""
    try:
        return json.loads(
            text, parse_float=_number, parse_int=_number, parse_constant=_refuse, object_pairs_hook=_object
        )
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON: {error}{invisible_character_hint(text, error.lineno)}") from error
    except InvalidOperation as error:
        raise ValueError("holds a number whose exponent is too large") from error
    except RecursionError as error:
        raise ValueError("is nested too deeply") from error


_short_number = cache(Decimal)


def _number(text: str) -> Decimal:
    """Short numbers share one object, since a Decimal takes 100 bytes and a digit two."""
    return _short_number(text) if len(text) <= 4 else Decimal(text)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"holds {constant}, which is not a JSON number")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"gives the key {key[:40]!r} twice in one object")
        members[key] = value
    return members


Label = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
Labels = Annotated[list[Label], Field(max_length=256)]
FilePath = Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00\n]*$")]
Text = Annotated[str, Field(max_length=64 * 1024)]
Number = Annotated[StrictFloat, Field(allow_inf_nan=False)]
Margin = Annotated[Number, Field(ge=0)]

FieldErrors = Iterator[tuple[str, str]]  # a field within the check, and what is wrong with it


class CheckSpec(Model):
    """One kind of check. The file that its `path` names is kept for it, and its `reference` must exist."""

    def faults(self) -> FieldErrors:
        yield from ()


def _answer_faults(expected: str | None, reference: str | None, *, required: bool) -> FieldErrors:
    if required and expected is None and reference is None:
        yield "expected", "is required, unless reference is given"
    if expected is not None and reference is not None:
        yield "reference", "give expected or reference, not both"


class Tolerance(Model):
    """How far a number may be from the expected one. Being within either is enough. Default: equal."""

    absolute: Margin | None = None
    """In the number's own unit."""
    relative: Margin | None = None
    """As a share of the expected number: 0.01 is 1%."""


class ExactCheck(CheckSpec):
    """A text file's content, but for its line ends and the white space around it. Give expected or
    reference."""

    path: FilePath
    """The output file: absolute, or relative to the working directory."""
    expected: Text | None = None
    """The text."""
    reference: FilePath | None = None
    """The name of a reference that holds the text."""
    ignore_case: StrictBool = False
    """Capitals and small letters count as the same."""

    def faults(self) -> FieldErrors:
        return _answer_faults(self.expected, self.reference, required=True)


class HashCheck(CheckSpec):
    """A file, byte for byte."""

    path: FilePath
    """The output file: absolute, or relative to the working directory."""
    sha256: Annotated[str, Field(max_length=64, pattern="^[0-9a-fA-F]{64}$")]
    """Its digest, as sha256sum prints it."""


class NumberCheck(CheckSpec):
    """A text file that holds one number, such as -1.5 or 2e-3, and nothing else."""

    path: FilePath
    """The output file: absolute, or relative to the working directory."""
    expected: Number
    """The number."""
    tolerance: Tolerance | None = None


class JsonCheck(CheckSpec):
    """A JSON file's value, whatever its layout and the order of its keys. Give expected or reference."""

    path: FilePath
    """The output file: absolute, or relative to the working directory."""
    expected: Text | None = None
    """The value, as JSON text. With pointer, the value of that part."""
    reference: FilePath | None = None
    """The name of a reference that holds the JSON. pointer applies to it too."""
    pointer: Annotated[str, Field(max_length=1024, pattern="^(/([^/~]|~[01])*)+$")] | None = None
    """A JSON Pointer, such as /results/0/mass, to the only part that is compared. Default: all of it."""
    tolerance: Tolerance | None = None
    allow_extra_keys: StrictBool = False
    """The output's objects may have keys that are not expected."""

    def faults(self) -> FieldErrors:
        yield from _answer_faults(self.expected, self.reference, required=True)
        if self.expected is not None:
            try:
                parse_strict_json(self.expected)
            except ValueError as error:
                yield "expected", f"{error}; write it as JSON, with strings in double quotes"


def column_id(header: str) -> str:
    """The same for headers that differ only in case, spacing, or underscores in place of spaces."""
    return "".join(unicodedata.normalize("NFKC", header).casefold().replace("_", " ").split())


class DecimalMark(StrEnum):
    POINT = "Point"
    COMMA = "Comma"


class ColumnTolerance(Tolerance):
    """One column's tolerance. Being within either bound is enough. With neither, numbers must be equal."""

    column: Label
    """The column's header."""


class TableCheck(CheckSpec):
    """A CSV, TSV or xlsx table. The output needs the reference's columns, in any order, and its rows."""

    path: FilePath
    """The output file: absolute, or relative to the working directory."""
    reference: FilePath
    """The name of the reference that holds the expected table."""
    keys: Labels = []
    """The columns that identify a row, so that rows may come in any order. Default: all of them, which
    leaves no room for a tolerance."""
    ordered: StrictBool = False
    """In place of keys: rows are matched by their position."""
    ignore_columns: Labels = []
    """Columns of the reference that are not compared."""
    text_columns: Labels = []
    """Columns that are never read as numbers or dates, so that 007 differs from 7."""
    tolerance: Tolerance | None = None
    column_tolerances: Annotated[list[ColumnTolerance], Field(max_length=256)] = []
    """For some columns, in place of tolerance."""
    partial_credit: StrictBool = False
    """Score the share of rows that are right. Missing and surplus rows count as wrong."""
    sheet: Label | None = None
    """The sheet to read in xlsx files. Default: the only one that is not empty."""
    decimal_mark: DecimalMark | None = None
    """How to read 1,234, or 1.234 between semicolons, in a file whose other numbers do not show whether
    its decimal mark is a Point or a Comma. Default: such a number is an error."""

    def faults(self) -> FieldErrors:
        if self.keys and self.ordered:
            yield "ordered", "give keys or ordered, not both"
        if (self.tolerance or self.column_tolerances) and not (self.keys or self.ordered):
            yield "keys", "a tolerance needs a way to match rows; give keys, or set ordered"
        roles = {
            "keys": self.keys,
            "ignoreColumns": self.ignore_columns,
            "textColumns": self.text_columns,
            "columnTolerances": [it.column for it in self.column_tolerances],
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


class MeshMetric(StrEnum):
    MAX = "Max"
    MEAN = "Mean"


class MeshCheck(CheckSpec):
    """The distance between two surfaces, in STL files, as they lie: neither is moved or scaled."""

    path: FilePath
    """The output file: absolute, or relative to the working directory."""
    reference: FilePath
    """The name of the reference that holds the expected surface."""
    metric: MeshMetric = MeshMetric.MAX
    """Max is the Hausdorff distance. Mean is the mean over one surface's area of the distance to the
    other, raised in proportion if the output's area exceeds the reference's. Each is measured both ways,
    and the greater counts."""
    within: Margin
    """The distance up to which the score is 1, in the files' unit. More than 0."""
    zero_at: Margin | None = None
    """For partial credit: the score falls in a straight line from within to 0 at this distance."""

    def faults(self) -> FieldErrors:
        if self.within == 0:
            yield "within", "must be more than 0, since STL rounds its coordinates"
        if self.zero_at is not None and self.zero_at <= self.within:
            yield "zeroAt", "must be more than within"


class ProbeCheck(CheckSpec):
    """A command that is run in the sandbox once the agent has ended. What it should print stays outside."""

    command: Annotated[Text, Field(min_length=1)]
    """Shell text, run in the working directory."""
    expected: Text | None = None
    """What it must print, but for line ends and the white space around it. Default: anything."""
    reference: FilePath | None = None
    """In place of expected: the name of a reference that holds that text."""
    exit_code: Annotated[StrictInt, Field(ge=0, le=255)] = 0
    """The status with which it must exit."""
    timeout: ListItemOffset = "30s"
    """How long it may take before it scores 0."""
    user: Label | None = None
    """The name or id of the user that runs it. Default: root."""

    def faults(self) -> FieldErrors:
        yield from _answer_faults(self.expected, self.reference, required=False)
        if "\r\n" in self.command or "\0" in self.command:
            yield "command", "holds CRLF line ends or a NUL, which a shell misreads; use LF line ends"
        elif self.command.startswith("\ufeff"):
            yield "command", "starts with a byte order mark, which a shell takes for a command; remove it"


class JudgeCheck(CheckSpec):
    """A question about an image, put to the vision model of grading.judge."""

    path: FilePath
    """The output image, a PNG, JPEG, GIF or WebP: absolute, or relative to the working directory."""
    question: Annotated[str, Field(min_length=1, max_length=4096)]
    """A narrow question that yes or no answers."""
    expected: StrictBool = True
    """The answer that passes: true for yes, false for no."""
    reference: FilePath | None = None
    """The name of a reference image, shown before the output for the question to compare it with."""


class Check(Model):
    """One check. Besides name, weight and gate, give exactly one field: its kind."""

    name: Label
    """Shown with its result. Unique in the task."""
    weight: Annotated[Margin, Field(le=10**6)] = 1
    """The reward is the mean of the checks' scores by these weights. Only a gate may have 0."""
    gate: StrictBool = False
    """Unless this check scores 1, the reward is 0."""
    # Each kind is made by the module of its name in grading/checks/.
    exact: ExactCheck | None = None
    hash: HashCheck | None = None
    number: NumberCheck | None = None
    json_: JsonCheck | None = Field(default=None, alias="json")  # BaseModel has a method of that name
    table: TableCheck | None = None
    mesh: MeshCheck | None = None
    probe: ProbeCheck | None = None
    judge: JudgeCheck | None = None

    @classmethod
    def known_kinds(cls) -> list[str]:
        return [name.rstrip("_") for name, field in cls.model_fields.items() if field.default is None]

    @property
    def kinds(self) -> dict[str, CheckSpec]:
        """Those that are given, by the name that users write."""
        return {name.rstrip("_"): value for name, value in self if isinstance(value, CheckSpec)}

    @property
    def kind(self) -> str:
        """Of a check that has exactly one."""
        (kind,) = self.kinds
        return kind


CheckList = Annotated[list[Check], Field(min_length=1, max_length=100)]
