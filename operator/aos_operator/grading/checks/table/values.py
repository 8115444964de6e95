"""What a table's cells mean. Where a cell reads two ways, the others say which, or nobody guesses."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, time
from decimal import Context, Decimal
from typing import NamedTuple, TypeVar

from aos_operator.api.checks import DecimalMark
from aos_operator.grading.checks.case import ContentError, quoted
from aos_operator.grading.checks.numerals import readings
from aos_operator.grading.checks.table.dates import DateOrder, date_readings
from aos_operator.grading.checks.table.grid import Cell, Formula
from aos_operator.grading.checks.table.layout import Layout

_Way = TypeVar("_Way")

_SPREADSHEET_DIGITS = Context(prec=15)
_IN_ANY_CASE = {"true", "false", "nan", "inf", "-inf"}


class Record(NamedTuple):
    row: int
    values: tuple[Cell, ...]


class Habits(NamedTuple):
    """What the check and its reference say about how cells are written. Columns go by id."""

    as_text: Collection[str]
    mark: DecimalMark | None
    date_orders: Mapping[str, DateOrder | None]


def date_orders(reference: Layout, columns: Iterable[str]) -> dict[str, DateOrder | None]:
    orders = {}
    for column in columns:
        cells = reference.column(column)
        orders[column] = _date_order(cells)
        for cell in () if orders[column] else cells:
            if isinstance(cell, str) and len(set(date_readings(cell).values())) > 1:
                raise ContentError(
                    f"is ambiguous: the day or the month could be first in {cell}; write dates as"
                    f" YYYY-MM-DD, or put {quoted(reference.names[column])} in the check's textColumns"
                )
    return orders


def records(layout: Layout, columns: Sequence[str], habits: Habits) -> list[Record]:
    cells = {column: layout.column(column) for column in columns}
    for column, all_cells in cells.items():
        if formula := next((it for it in all_cells if isinstance(it, Formula)), None):
            raise ContentError(
                f"has the formula {quoted(formula)} in column {quoted(layout.names[column])} and no value"
                " for it; write the value, or save the file from a spreadsheet"
            )
    parsed = [column for column in columns if column not in habits.as_text]
    texts = {column: {it for it in cells[column] if isinstance(it, str)} for column in parsed}
    marks = {column: _only_ways(map(readings, it)) for column, it in texts.items()}
    files_mark = None
    # Between commas, another column's "1,2" is too weak a sign. In a column of words it is none at all.
    if layout.delimiter != ",":
        numeric = (column for column, it in texts.items() if all(map(readings, it - {""})))
        files_mark = _sole({mark for column in numeric for mark in marks[column]})
    read: list[list[Cell]] = []
    for column in columns:
        if column in habits.as_text:
            read.append([shown(cell) for cell in cells[column]])
        else:
            mark = _sole(marks[column]) or habits.mark or files_mark
            order = _date_order(cells[column]) or habits.date_orders[column]
            read.append(_column(layout, column, mark, order))
    return [Record(row.number, tuple(values)) for row, *values in zip(layout.rows, *read, strict=True)]


def shown(cell: Cell) -> str:
    if isinstance(cell, datetime):
        return cell.date().isoformat() if cell.time() == time() and not cell.tzinfo else cell.isoformat(" ")
    return str(cell)


def _date_order(cells: Sequence[Cell]) -> DateOrder | None:
    return _sole(_only_ways(date_readings(cell) for cell in cells if isinstance(cell, str)))


def _column(layout: Layout, column: str, mark: DecimalMark | None, order: DateOrder | None) -> list[Cell]:
    def value(row: int, cell: Cell) -> Cell:
        if not isinstance(cell, str):
            return _rounded(cell) if isinstance(cell, Decimal) else cell
        if numbers := readings(cell):
            # Programs write 1.234, and spreadsheets that mean a thousand by it write semicolons.
            usual = DecimalMark.POINT if "." in cell and layout.delimiter != ";" else None
            if (way := mark or usual) in numbers:
                return _rounded(numbers[way])
            if (number := _sole(numbers.values())) is not None:
                return _rounded(number)
            raise ContentError(
                f"is ambiguous: {cell} in row {row}, column {quoted(layout.names[column])}, could be "
                f"{' or '.join(map(str, numbers.values()))}; set the check's decimalMark"
            )
        if dates := date_readings(cell):
            # One that reads both ways stays text, so that only its own row is wrong.
            return dates[order] if order in dates else _sole(dates.values()) or cell
        return cell.lower() if cell.lower() in _IN_ANY_CASE else cell

    return [value(row.number, cell) for row, cell in zip(layout.rows, layout.column(column), strict=True)]


def _only_ways(all_readings: Iterable[Mapping[_Way, object]]) -> set[_Way]:
    return {way for ways in all_readings if len(ways) == 1 for way in ways}


def _sole(items: Iterable[_Way]) -> _Way | None:
    distinct = set(items)
    return distinct.pop() if len(distinct) == 1 else None


def _rounded(number: Decimal) -> Decimal:
    """Spreadsheets keep 15 digits of a fraction. A whole number may be an id, and keeps them all."""
    return number if number == number.to_integral_value() else _SPREADSHEET_DIGITS.plus(number)
