"""Defines the declarative checks that grade a task without a test script. grading/checks/ runs them.

Checks appear in long lists, where CEL rules would exceed the API server's cost limit. So a rule that
involves two fields is in the kind's `field_errors` method, which is called when the suite is read.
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

Label = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
Labels = Annotated[list[Label], Field(max_length=256)]
FilePath = Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00\n]*$")]
Text = Annotated[str, Field(max_length=64 * 1024)]
Number = Annotated[StrictFloat, Field(allow_inf_nan=False)]
Margin = Annotated[Number, Field(ge=0)]

FieldErrors = Iterator[tuple[str, str]]  # pairs of a field within the check and an error message


class CheckSpec(Model):
    """The settings of one kind of check.

    If a kind has a `path` field, that file is stored as an artifact. If it has a `reference` field, the
    task must have a reference file of that name.
    """

    def field_errors(self) -> FieldErrors:
        yield from ()


def _expected_answer_errors(expected: str | None, reference: str | None, *, required: bool) -> FieldErrors:
    if required and expected is None and reference is None:
        yield "expected", "is required, unless reference is given"
    if expected is not None and reference is not None:
        yield "reference", "give expected or reference, not both"


class Tolerance(Model):
    """How far a number may be from the expected value. Meeting either bound is enough. By default the numbers
    must be equal. Numbers are compared as decimals, so 1.1 is within 0.1 of 1."""

    absolute: Margin | None = None
    """The largest allowed difference, in the number's own unit."""
    relative: Margin | None = None
    """The largest allowed difference, as a fraction of the expected value: 0.01 means 1%."""


class ExactCheck(CheckSpec):
    """Compares a text file with the expected text, ignoring the style of line endings and any leading or
    trailing whitespace. Give either `expected` or `reference`. A byte order mark, and how accents are
    composed, are also ignored."""

    path: FilePath
    """The output file to check. The path is absolute, or relative to the working directory."""
    expected: Text | None = None
    """The text that the file must contain."""
    reference: FilePath | None = None
    """The name of a reference file that contains the expected text."""
    ignore_case: StrictBool = False
    """If true, upper-case and lower-case letters count as the same."""

    def field_errors(self) -> FieldErrors:
        return _expected_answer_errors(self.expected, self.reference, required=True)


class HashCheck(CheckSpec):
    """Checks a file byte for byte, by its SHA-256 digest."""

    path: FilePath
    """The output file to check. The path is absolute, or relative to the working directory."""
    sha256: Annotated[str, Field(max_length=64, pattern="^[0-9a-fA-F]{64}$")]
    """The expected digest, as `sha256sum` prints it."""


class NumberCheck(CheckSpec):
    """Checks a text file that contains one number, such as -1.5 or 2e-3, and nothing else."""

    path: FilePath
    """The output file to check. The path is absolute, or relative to the working directory."""
    expected: Number
    """The number that the file must contain."""
    tolerance: Tolerance | None = None


class JsonCheck(CheckSpec):
    """Compares a JSON file with the expected value, ignoring formatting and the order of keys. Give either
    `expected` or `reference`. NaN and repeated keys fail the check."""

    path: FilePath
    """The output file to check. The path is absolute, or relative to the working directory."""
    expected: Text | None = None
    """The expected value, written as JSON text. If `pointer` is set, give only the value at that pointer."""
    reference: FilePath | None = None
    """The name of a reference file that contains the expected JSON. `pointer` applies to this file too."""
    pointer: Annotated[str, Field(max_length=1024, pattern="^(/([^/~]|~[01])*)+$")] | None = None
    """A JSON Pointer, such as /results/0/mass, that selects the only part to compare. By default the whole
    document is compared."""
    tolerance: Tolerance | None = None
    allow_extra_keys: StrictBool = False
    """If true, objects in the output may have keys that the expected value lacks."""

    def field_errors(self) -> FieldErrors:
        yield from _expected_answer_errors(self.expected, self.reference, required=True)
        if self.expected is not None:
            try:
                parse_strict_json(self.expected)
            except ValueError as error:
                yield "expected", f"{error}; write it as JSON, with strings in double quotes"


def column_id(header: str) -> str:
    """Normalize a column header, so that differences in case, spaces and underscores do not matter."""
    return "".join(unicodedata.normalize("NFKC", header).casefold().replace("_", " ").split())


class DecimalMark(StrEnum):
    POINT = "Point"
    COMMA = "Comma"


class ColumnTolerance(Tolerance):
    """The tolerance for one column. Meeting either bound is enough. If neither is given, the numbers must
    be equal."""

    column: Label
    """The header of the column."""


class TableCheck(CheckSpec):
    """Compares a CSV, TSV or xlsx table with a reference table. The output must have the reference's
    columns, in any order, and the same rows."""

    path: FilePath
    """The output file to check. The path is absolute, or relative to the working directory."""
    reference: FilePath
    """The name of the reference file that contains the expected table."""
    keys: Labels = []
    """The columns that identify a row, so that rows may come in any order. By default every column is a
    key, and then no tolerance can be set."""
    ordered: StrictBool = False
    """If true, rows are matched by their position. Use it instead of `keys`."""
    ignore_columns: Labels = []
    """The columns of the reference that are not compared."""
    text_columns: Labels = []
    """The columns that are compared as text, never as numbers or dates, so that 007 differs from 7."""
    tolerance: Tolerance | None = None
    column_tolerances: Annotated[list[ColumnTolerance], Field(max_length=256)] = []
    """Tolerances for individual columns, which replace `tolerance` for those columns."""
    partial_credit: StrictBool = False
    """If true, the score is the fraction of rows that are correct. Missing and extra rows count as wrong. The
    correct rows are divided by the rows of the longer table."""
    sheet: Label | None = None
    """The sheet to read from an xlsx file. By default the file must have only one sheet that is not empty."""
    decimal_mark: DecimalMark | None = None
    """The decimal mark to assume for an ambiguous number, such as 1,234 (or 1.234 in a file separated by
    semicolons), when the other numbers in its column do not settle it. By default the file's other numeric
    columns decide, and if they cannot, the number is an error that names its cell."""

    def field_errors(self) -> FieldErrors:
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
        first_roles: dict[str, str] = {}
        for role, names in roles.items():
            counts = Counter(map(column_id, names))
            for identity, name in {column_id(name): name for name in names}.items():
                first_role = first_roles.setdefault(identity, role)
                if counts[identity] > 1:
                    yield role, f"names {name!r} twice; remove one"
                elif first_role != role and (first_role, role) != ("keys", "textColumns"):
                    yield role, f"{name!r} is also in {first_role}; remove it from one"


class MeshMetric(StrEnum):
    MAX = "Max"
    MEAN = "Mean"


class MeshCheck(CheckSpec):
    """Measures the distance between two surfaces in STL files. Neither surface is moved or scaled first."""

    path: FilePath
    """The output file to check. The path is absolute, or relative to the working directory."""
    reference: FilePath
    """The name of the reference file that contains the expected surface."""
    metric: MeshMetric = MeshMetric.MAX
    """How the distance is measured. `Max` is the Hausdorff distance. `Mean` is the distance to the other
    surface, averaged over one surface's area, and scaled up in proportion if the output's area is larger than
    the reference's. Both are measured in both directions, and the larger value counts. They are taken from
    10,000 fixed points on each surface, and for `Max` also from every vertex, so a gap smaller than their
    spacing can be missed."""
    within: Margin
    """The largest distance that scores 1, in the files' own unit. It must be greater than 0."""
    zero_at: Margin | None = None
    """The distance at which the score reaches 0. Set it to give partial credit: the score then falls
    linearly from 1 at `within`."""

    def field_errors(self) -> FieldErrors:
        if self.within == 0:
            yield "within", "must be more than 0, since STL rounds its coordinates"
        if self.zero_at is not None and self.zero_at <= self.within:
            yield "zeroAt", "must be more than within"


class ProbeCheck(CheckSpec):
    """Runs a command in the sandbox after the agent has ended, and checks its exit code and output. The
    expected output never enters the sandbox. The output includes stderr. Under `Separate` the command sees
    only the artifacts, and a task that was probed in place cannot be regraded."""

    command: Annotated[Text, Field(min_length=1)]
    """The shell script to run in the working directory."""
    expected: Text | None = None
    """The text that the command must print, ignoring the style of line endings and any leading or trailing
    whitespace. By default any output is accepted."""
    reference: FilePath | None = None
    """The name of a reference file that contains the expected output. Use it instead of `expected`."""
    exit_code: Annotated[StrictInt, Field(ge=0, le=255)] = 0
    """The exit code that the command must return."""
    timeout: ListItemOffset = "30s"
    """How long the command may run. If it takes longer, the check scores 0."""
    user: Label | None = None
    """The name or id of the user that runs the command. The default is root."""

    def field_errors(self) -> FieldErrors:
        yield from _expected_answer_errors(self.expected, self.reference, required=False)
        if "\r\n" in self.command or "\0" in self.command:
            yield "command", "holds CRLF line ends or a NUL, which a shell misreads; use LF line ends"
        elif self.command.startswith("\ufeff"):
            yield "command", "starts with a byte order mark, which a shell takes for a command; remove it"


class JudgeCheck(CheckSpec):
    """Asks the vision model in `grading.judge` a question about an image. The image is scaled to at most
    1,024 pixels a side. This check runs last, and only if no gate has failed. After an unexplained failure,
    the judge is asked about a blank image, to tell an outage from a bad image. If it answers that after three
    failures, the agent's image is blamed."""

    path: FilePath
    """The output image to check, which must be a PNG, JPEG, GIF or WebP file. The path is absolute, or
    relative to the working directory."""
    question: Annotated[str, Field(min_length=1, max_length=4096)]
    """A specific question that can be answered with yes or no."""
    expected: StrictBool = True
    """The answer that passes the check: true means yes, and false means no."""
    reference: FilePath | None = None
    """The name of a reference image. The model sees it before the output, so the question can compare the
    two."""


class Check(Model):
    """One check. Besides `name`, `weight` and `gate`, set exactly one field, which selects the kind of
    check."""

    name: Label
    """The name that is shown with the check's result. It must be unique within the task."""
    weight: Annotated[Margin, Field(le=10**6)] = 1
    """The check's weight. The task's reward is the weighted mean of its checks' scores. Only a gate may
    have a weight of 0."""
    gate: StrictBool = False
    """If true, the task's reward is 0 unless this check scores 1."""
    # Each kind is run by the module of the same name in grading/checks/.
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
        """The kinds that are set, by the name that users write. A valid check has exactly one."""
        return {name.rstrip("_"): value for name, value in self if isinstance(value, CheckSpec)}

    @property
    def kind(self) -> str:
        """The name of the check's only kind. Use it only on a check that has been validated."""
        (kind,) = self.kinds
        return kind


CheckList = Annotated[list[Check], Field(min_length=1, max_length=100)]


def parse_strict_json(text: str) -> Any:
    """Parse JSON with exact numbers (Decimals), rejecting duplicate keys, NaN and infinities.

    The message of a ValueError has no subject, so that the caller can put a file or field name before it.
    """
    try:
        return json.loads(
            text,
            parse_float=_parse_number,
            parse_int=_parse_number,
            parse_constant=_reject_constant,
            object_pairs_hook=_object_without_duplicates,
        )
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON: {error}{invisible_character_hint(text, error.lineno)}") from error
    except InvalidOperation as error:
        raise ValueError("holds a number whose exponent is too large") from error
    except RecursionError as error:
        raise ValueError("is nested too deeply") from error


_cached_decimal = cache(Decimal)


def _parse_number(text: str) -> Decimal:
    """Cache short numbers, because a Decimal takes 100 bytes and a digit in a JSON list only two."""
    return _cached_decimal(text) if len(text) <= 4 else Decimal(text)


def _reject_constant(constant: str) -> NoReturn:
    raise ValueError(f"holds {constant}, which is not a JSON number")


def _object_without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"gives the key {key[:40]!r} twice in one object")
        members[key] = value
    return members
