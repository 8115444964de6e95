"""Pairs the rows of the agent's table with those of the reference, and describes the first difference."""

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

_NO_ROW = -1  # the index of a row that does not exist


class Column(NamedTuple):
    name: str
    is_key: bool
    tolerance: Tolerance | None


def check(spec: TableCheck, context: CheckContext) -> CheckOutcome:
    reference, output = context.reference(spec.reference), context.output(spec.path)
    with reference.attribute_errors():
        expected, names, formats = _read_reference(reference, spec)
        columns = [_build_column(spec, column_key, name) for column_key, name in names.items()]
        if spec.keys:
            _require_distinct_keys(expected, columns)
    with output.attribute_errors():
        found = read_table(
            find_layout_by_columns(grids(output.content(MAX_TABLE_BYTES), spec.sheet), names),
            list(names),
            formats,
        )

    comparison = Comparison(found, expected, columns)
    if (difference := comparison.first_difference()) is None:
        return CheckOutcome(1, f"{spec.path} has the expected {expected.height:,} row(s)")
    right, total = comparison.right_rows, max(found.height, expected.height)
    message = f"{spec.path}: {right:,} of {total:,} rows are right; {difference}"
    return CheckOutcome(right / total if spec.partial_credit else 0, message)


def _read_reference(reference: CheckedFile, spec: TableCheck) -> tuple[Table, dict[str, str], CellFormats]:
    """Return the reference table, the names of the compared columns by id, and the formats of its cells."""
    layout = _reference_layout(reference.content(MAX_TABLE_BYTES), spec)
    as_text, ignored = set(map(column_id, spec.text_columns)), set(map(column_id, spec.ignore_columns))
    names = {
        column_key: name for column_key, name in layout.data_columns().items() if column_key not in ignored
    }
    if not names:
        raise ContentError("has no column left to compare; shorten ignoreColumns")
    formats = CellFormats(as_text, spec.decimal_mark, date_orders(layout, names.keys() - as_text))
    return read_table(layout, list(names), formats), names, formats


def _reference_layout(content: bytes, spec: TableCheck) -> Layout:
    toleranced = [it.column for it in spec.column_tolerances]
    named = {column_id(it): it for it in (*spec.keys, *spec.ignore_columns, *spec.text_columns, *toleranced)}
    candidates = grids(content, spec.sheet)
    return find_layout_by_columns(candidates, named) if named else find_layout_by_shape(candidates)


def _build_column(spec: TableCheck, column_key: str, name: str) -> Column:
    is_key = column_key in map(column_id, spec.keys) or not (spec.keys or spec.ordered)
    overrides = (it for it in spec.column_tolerances if column_id(it.column) == column_key)
    return Column(name, is_key, next(overrides, spec.tolerance))


def _require_distinct_keys(expected: Table, columns: Sequence[Column]) -> None:
    first_rows: dict[object, int] = {}
    for row, key in zip(expected.row_numbers, row_keys(expected, columns), strict=True):
        if (first := first_rows.setdefault(key, row)) != row:
            raise ContentError(f"has the same keys in rows {first} and {row}; add a column to keys")


def row_keys(table: Table, columns: Sequence[Column]) -> Iterator[tuple[PackedCell, ...]]:
    keys = [cells for cells, column in zip(table.columns, columns, strict=True) if column.is_key]
    return zip(*keys, strict=True)


class Comparison:
    """Pairs rows by key, or by position if there is no key column. Rows with equal keys pair up in order."""

    def __init__(self, found: Table, expected: Table, columns: Sequence[Column]) -> None:
        self._found, self._expected, self._columns = found, expected, columns
        partners = _pair_rows(found, expected, columns)
        is_surplus = bytearray([True]) * found.height
        self.right_rows = 0
        self._first_wrong: tuple[int, int] | None = None
        for index, partner in enumerate(partners):
            if partner != _NO_ROW:
                is_surplus[partner] = False
            if partner != _NO_ROW and self._count_equal_cells(partner, index) == len(columns):
                self.right_rows += 1
            elif self._first_wrong is None:
                self._first_wrong = partner, index
        self._surplus = array("i", compress(range(found.height), is_surplus))

    def first_difference(self) -> str | None:
        """Describe the first wrong, missing or surplus row, or return None if the tables match."""
        found, columns = self._found, self._columns
        if self._first_wrong is None:
            actual = found.record(self._surplus[0]) if self._surplus else None
            return f"row {actual.row}, with {_describe_row(actual, columns)}, is surplus" if actual else None
        partner, index = self._first_wrong
        wanted = self._expected.record(index)
        if partner == _NO_ROW:
            # One wrong cell in a key makes one row missing and another surplus. If so, report that cell.
            partner = max(self._surplus, key=lambda it: self._count_equal_cells(it, index), default=_NO_ROW)
            if partner == _NO_ROW or self._count_equal_cells(partner, index) < len(columns) - 1:
                hint = _date_hint([found.record(it) for it in self._surplus[:1]], wanted)
                return f"the row with {_describe_row(wanted, columns)} is missing{hint}"
        return _describe_wrong_cell(found.record(partner), wanted, columns)

    def _count_equal_cells(self, found_row: int, expected_row: int) -> int:
        cells = zip(self._found.columns, self._expected.columns, self._columns, strict=True)
        return sum(
            _cells_match(actual[found_row], wanted[expected_row], column) for actual, wanted, column in cells
        )


def _pair_rows(found: Table, expected: Table, columns: Sequence[Column]) -> Sequence[int]:
    """For each expected row, return the index of the matching output row, or _NO_ROW."""
    if not any(column.is_key for column in columns):
        return array("i", (it if it < found.height else _NO_ROW for it in range(expected.height)))
    # Rows with the same key form a linked list. It is built backwards, so that its head is the first row.
    first: dict[object, int] = {}
    following = array("i", [_NO_ROW]) * found.height
    backwards = Table(found.row_numbers, [cells[::-1] for cells in found.columns])
    for index, key in zip(reversed(range(found.height)), row_keys(backwards, columns), strict=True):
        following[index], first[key] = first.get(key, _NO_ROW), index
    partners = array("i")
    for key in row_keys(expected, columns):
        partners.append(partner := first.get(key, _NO_ROW))
        if partner != _NO_ROW:
            first[key] = following[partner]
    return partners


def _describe_wrong_cell(actual: Record, wanted: Record, columns: Sequence[Column]) -> str:
    for value, right, column in zip(actual.values, wanted.values, columns, strict=True):
        if not _cells_match(value, right, column):
            instead = (
                format_expected(right, column.tolerance)
                if isinstance(right, Decimal)
                else _describe_cell(right)
            )
            hint = _date_hint([Record(actual.row, (value,))], Record(wanted.row, (right,)))
            cell = f"row {actual.row}, column {quote(column.name)}"
            return f"{cell}, has {_describe_cell(value)}, not {instead}{hint}"
    return f"row {actual.row} is out of place"


def _cells_match(found: Cell | PackedCell, expected: Cell | PackedCell, column: Column) -> bool:
    if isinstance(found, Decimal) and isinstance(expected, Decimal) and not column.is_key:
        return is_close(found, expected, column.tolerance)
    return found == expected


def _describe_row(record: Record, columns: Sequence[Column]) -> str:
    cells = list(zip(columns, record.values, strict=True))
    keys = [(column, value) for column, value in cells if column.is_key] or cells
    return ", ".join(f"{column.name[:40]} {_describe_cell(value)}" for column, value in keys[:4])


def _describe_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return quote(cell) if cell else "nothing"
    return f"{cell:.30g}" if isinstance(cell, Decimal) else format_cell(cell)


def _date_hint(found: Sequence[Record], expected: Record) -> str:
    for record in found:
        for text, date in zip(record.values, expected.values, strict=True):
            if isinstance(text, str) and isinstance(date, datetime) and date_readings(text):
                return f"; {text} is ambiguous, as its day or its month could be first; use YYYY-MM-DD"
    return ""
