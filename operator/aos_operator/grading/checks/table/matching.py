"""Pairs the rows of an output with those of a reference, and says where they differ."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import zip_longest
from typing import NamedTuple

from aos_operator.api.checks import Tolerance
from aos_operator.grading.checks.case import quoted
from aos_operator.grading.checks.table.dates import date_readings
from aos_operator.grading.checks.table.grid import Cell
from aos_operator.grading.checks.table.values import Record, shown
from aos_operator.grading.checks.tolerance import is_close, wanted

Pair = tuple[Record | None, Record | None]  # the output's and the reference's


class Column(NamedTuple):
    name: str
    is_key: bool
    tolerance: Tolerance | None


def key_of(record: Record, columns: Sequence[Column]) -> tuple[Cell, ...]:
    return tuple(value for value, column in zip(record.values, columns, strict=True) if column.is_key)


def pairs(found: Sequence[Record], expected: Sequence[Record], columns: Sequence[Column]) -> list[Pair]:
    """By key, or by position if no column is one. Of rows with one key, the first goes with the first."""
    if not any(column.is_key for column in columns):
        return list(zip_longest(found, expected))
    unpaired = dict(_numbered(found, columns))
    paired: list[Pair] = [(unpaired.pop(key, None), record) for key, record in _numbered(expected, columns)]
    return paired + [(record, None) for record in unpaired.values()]


def is_right(pair: Pair, columns: Sequence[Column]) -> bool:
    has, wants = pair
    return has is not None and wants is not None and all(map(_agrees, has.values, wants.values, columns))


def first_fault(wrong: Sequence[Pair], columns: Sequence[Column]) -> str:
    has, wants = wrong[0]
    if has is None and wants is not None:
        # One wrong cell in a key leaves a row missing and another surplus. That cell is what to show.
        surplus = [it for it, other in wrong if it and other is None]
        likest = max(
            surplus, key=lambda it: sum(map(_agrees, it.values, wants.values, columns)), default=None
        )
        if likest is None or sum(map(_agrees, likest.values, wants.values, columns)) < len(columns) - 1:
            return f"the row with {_described(wants, columns)} is missing{_date_hint(surplus[:1], wants)}"
        has = likest
    assert has is not None
    if wants is None:
        return f"row {has.row}, with {_described(has, columns)}, is surplus"
    for value, right, column in zip(has.values, wants.values, columns, strict=True):
        if not _agrees(value, right, column):
            instead = wanted(right, column.tolerance) if isinstance(right, Decimal) else _told(right)
            hint = _date_hint([Record(has.row, (value,))], Record(wants.row, (right,)))
            return f"row {has.row}, column {quoted(column.name)}, has {_told(value)}, not {instead}{hint}"
    return f"row {has.row} is out of place"


def _numbered(records: Sequence[Record], columns: Sequence[Column]) -> Iterator[tuple[object, Record]]:
    seen: Counter[object] = Counter()
    for record in records:
        seen[key := key_of(record, columns)] += 1
        yield (key, seen[key]), record


def _agrees(found: Cell, expected: Cell, column: Column) -> bool:
    if isinstance(found, Decimal) and isinstance(expected, Decimal) and not column.is_key:
        return is_close(found, expected, column.tolerance)
    return found == expected


def _described(record: Record, columns: Sequence[Column]) -> str:
    cells = list(zip(columns, record.values, strict=True))
    keys = [(column, value) for column, value in cells if column.is_key] or cells
    return ", ".join(f"{column.name[:40]} {_told(value)}" for column, value in keys[:4])


def _told(cell: Cell) -> str:
    if isinstance(cell, str):
        return quoted(cell) if cell else "nothing"
    return f"{cell:.30g}" if isinstance(cell, Decimal) else shown(cell)


def _date_hint(found: Sequence[Record], expected: Record) -> str:
    for record in found:
        for text, date in zip(record.values, expected.values, strict=True):
            if isinstance(text, str) and isinstance(date, datetime) and date_readings(text):
                return f"; {text} is ambiguous, as its day or its month could be first; use YYYY-MM-DD"
    return ""
