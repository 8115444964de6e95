"""A CSV, TSV or xlsx table."""

from array import array
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import compress
from typing import NamedTuple

from aos_operator.api.checks import TableCheck, Tolerance, column_id
from aos_operator.grading.checks.context import CheckContext, CheckedFile, CheckOutcome, ContentError, quote
from aos_operator.grading.checks.decimals import format_expected, is_close
from aos_operator.grading.checks.table.grid import MAX_TABLE_BYTES, grids
from aos_operator.grading.checks.table.layout import Layout, find_layout_by_columns, find_layout_by_shape
from aos_operator.grading.checks.table.rows import Cell, PackedCell
from aos_operator.grading.checks.table.values import (
    CellFormats,
    Record,
    Table,
    date_orders,
    date_readings,
    format_cell,
    read_table,
)

_NONE = -1  # in place of a row's index


class Column(NamedTuple):
    name: str
    is_key: bool
    tolerance: Tolerance | None


def keys_of(table: Table, columns: Sequence[Column]) -> Iterator[tuple[PackedCell, ...]]:
    keys = [cells for cells, column in zip(table.columns, columns, strict=True) if column.is_key]
    return zip(*keys, strict=True)


class Comparison:
    """Pairs rows by key, or by position if no column is one. Of equal keys, the first goes with the first."""

    def __init__(self, found: Table, expected: Table, columns: Sequence[Column]) -> None:
        self._found, self._expected, self._columns = found, expected, columns
        partners = _partners(found, expected, columns)
        is_surplus = bytearray([True]) * found.height
        self.right_rows = 0
        self._first_wrong: tuple[int, int] | None = None
        for index, partner in enumerate(partners):
            if partner != _NONE:
                is_surplus[partner] = False
            if partner != _NONE and self._agreeing(partner, index) == len(columns):
                self.right_rows += 1
            elif self._first_wrong is None:
                self._first_wrong = partner, index
        self._surplus = array("i", compress(range(found.height), is_surplus))

    def first_fault(self) -> str | None:
        found, columns = self._found, self._columns
        if self._first_wrong is None:
            has = found.record(self._surplus[0]) if self._surplus else None
            return f"row {has.row}, with {_described(has, columns)}, is surplus" if has else None
        partner, index = self._first_wrong
        wants = self._expected.record(index)
        if partner == _NONE:
            # One wrong cell in a key leaves a row missing and another surplus. That cell is what to show.
            partner = max(self._surplus, key=lambda it: self._agreeing(it, index), default=_NONE)
            if partner == _NONE or self._agreeing(partner, index) < len(columns) - 1:
                hint = _date_hint([found.record(it) for it in self._surplus[:1]], wants)
                return f"the row with {_described(wants, columns)} is missing{hint}"
        return _wrong_cell(found.record(partner), wants, columns)

    def _agreeing(self, found_row: int, expected_row: int) -> int:
        cells = zip(self._found.columns, self._expected.columns, self._columns, strict=True)
        return sum(_agrees(has[found_row], wants[expected_row], column) for has, wants, column in cells)


def _partners(found: Table, expected: Table, columns: Sequence[Column]) -> Sequence[int]:
    """For each expected row, the index of the output's row that goes with it."""
    if not any(column.is_key for column in columns):
        return array("i", (it if it < found.height else _NONE for it in range(expected.height)))
    # Rows with one key form a chain, which is built from the last row so that it starts at the first.
    first: dict[object, int] = {}
    following = array("i", [_NONE]) * found.height
    backwards = Table(found.row_numbers, [cells[::-1] for cells in found.columns])
    for index, key in zip(reversed(range(found.height)), keys_of(backwards, columns), strict=True):
        following[index], first[key] = first.get(key, _NONE), index
    partners = array("i")
    for key in keys_of(expected, columns):
        partners.append(partner := first.get(key, _NONE))
        if partner != _NONE:
            first[key] = following[partner]
    return partners


def _wrong_cell(has: Record, wants: Record, columns: Sequence[Column]) -> str:
    for value, right, column in zip(has.values, wants.values, columns, strict=True):
        if not _agrees(value, right, column):
            instead = format_expected(right, column.tolerance) if isinstance(right, Decimal) else _told(right)
            hint = _date_hint([Record(has.row, (value,))], Record(wants.row, (right,)))
            return f"row {has.row}, column {quote(column.name)}, has {_told(value)}, not {instead}{hint}"
    return f"row {has.row} is out of place"


def _agrees(found: Cell | PackedCell, expected: Cell | PackedCell, column: Column) -> bool:
    if isinstance(found, Decimal) and isinstance(expected, Decimal) and not column.is_key:
        return is_close(found, expected, column.tolerance)
    return found == expected


def _described(record: Record, columns: Sequence[Column]) -> str:
    cells = list(zip(columns, record.values, strict=True))
    keys = [(column, value) for column, value in cells if column.is_key] or cells
    return ", ".join(f"{column.name[:40]} {_told(value)}" for column, value in keys[:4])


def _told(cell: Cell) -> str:
    if isinstance(cell, str):
        return quote(cell) if cell else "nothing"
    return f"{cell:.30g}" if isinstance(cell, Decimal) else format_cell(cell)


def _date_hint(found: Sequence[Record], expected: Record) -> str:
    for record in found:
        for text, date in zip(record.values, expected.values, strict=True):
            if isinstance(text, str) and isinstance(date, datetime) and date_readings(text):
                return f"; {text} is ambiguous, as its day or its month could be first; use YYYY-MM-DD"
    return ""


def check(spec: TableCheck, case: CheckContext) -> CheckOutcome:
    reference, output = case.reference(spec.reference), case.output(spec.path)
    with reference.blamed():
        expected, names, habits = _read_reference(reference, spec)
        columns = [_column(spec, identity, name) for identity, name in names.items()]
        if spec.keys:
            _require_distinct_keys(expected, columns)
    with output.blamed():
        found = read_table(
            find_layout_by_columns(grids(output.content(MAX_TABLE_BYTES), spec.sheet), names),
            list(names),
            habits,
        )

    comparison = Comparison(found, expected, columns)
    if (fault := comparison.first_fault()) is None:
        return CheckOutcome(1, f"{spec.path} has the expected {expected.height:,} row(s)")
    right, total = comparison.right_rows, max(found.height, expected.height)
    message = f"{spec.path}: {right:,} of {total:,} rows are right; {fault}"
    return CheckOutcome(right / total if spec.partial_credit else 0, message)


def _read_reference(reference: CheckedFile, spec: TableCheck) -> tuple[Table, dict[str, str], CellFormats]:
    """Also returns the names of the compared columns, by id."""
    layout = _reference_layout(reference.content(MAX_TABLE_BYTES), spec)
    as_text, ignored = set(map(column_id, spec.text_columns)), set(map(column_id, spec.ignore_columns))
    names = {identity: name for identity, name in layout.meant_columns().items() if identity not in ignored}
    if not names:
        raise ContentError("has no column left to compare; shorten ignoreColumns")
    habits = CellFormats(as_text, spec.decimal_mark, date_orders(layout, names.keys() - as_text))
    return read_table(layout, list(names), habits), names, habits


def _reference_layout(content: bytes, spec: TableCheck) -> Layout:
    toleranced = [it.column for it in spec.column_tolerances]
    named = {column_id(it): it for it in (*spec.keys, *spec.ignore_columns, *spec.text_columns, *toleranced)}
    candidates = grids(content, spec.sheet)
    return find_layout_by_columns(candidates, named) if named else find_layout_by_shape(candidates)


def _column(spec: TableCheck, identity: str, name: str) -> Column:
    is_key = identity in map(column_id, spec.keys) or not (spec.keys or spec.ordered)
    own = (it for it in spec.column_tolerances if column_id(it.column) == identity)
    return Column(name, is_key, next(own, spec.tolerance))


def _require_distinct_keys(expected: Table, columns: Sequence[Column]) -> None:
    first_rows: dict[object, int] = {}
    for row, key in zip(expected.row_numbers, keys_of(expected, columns), strict=True):
        if (first := first_rows.setdefault(key, row)) != row:
            raise ContentError(f"has the same keys in rows {first} and {row}; add a column to keys")
