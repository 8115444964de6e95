"""Interprets a table's cells as numbers, dates or text.

A cell such as 1,234 or 01/02/2024 has two readings. The other cells decide between them where they can.
Otherwise the cell is reported as ambiguous.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, time
from decimal import Context, Decimal
from enum import Enum
from functools import cache
from typing import NamedTuple, TypeVar

from aos_operator.api.checks import DecimalMark
from aos_operator.grading.checks.context import ContentError, quote
from aos_operator.grading.checks.decimals import number_readings
from aos_operator.grading.checks.table.layout import Layout
from aos_operator.grading.checks.table.rows import Cell, Formula, PackedCell, unpack

_CLOCK = r"(?:[T ](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?(?: ?(?P<half>[AaPp])[Mm])?)?"
_YEAR_FIRST = re.compile(rf"(?P<year>\d{{4}})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?){_CLOCK}", re.ASCII)
_YEAR_LAST = re.compile(rf"(?P<one>\d\d?)(?P<gap>[-/.])(?P<two>\d\d?)\2(?P<year>\d{{4}}){_CLOCK}", re.ASCII)
_ISO_WITH_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[-+:.\dZ]*", re.ASCII)


_Format = TypeVar("_Format")

_SPREADSHEET_DIGITS = Context(prec=15)
_CASE_INSENSITIVE_WORDS = {b"true", b"false", b"nan", b"inf", b"-inf"}
_MAYBE_A_LIST = re.compile(r"\d+,\d+")


class DateOrder(Enum):
    DAY_FIRST = "day first"
    MONTH_FIRST = "month first"


def date_readings(text: str) -> dict[DateOrder, datetime]:
    """Return the text's value under each order of day and month for which it is a valid date."""
    dates: dict[DateOrder, datetime | None] = {}
    if found := _YEAR_FIRST.fullmatch(text):
        dates = dict.fromkeys(DateOrder, _build_date(found, found["month"], found["day"]))
    elif found := _YEAR_LAST.fullmatch(text):
        dates[DateOrder.DAY_FIRST] = _build_date(found, found["two"], found["one"])
        if found["gap"] != ".":  # dates written with points always put the day first
            dates[DateOrder.MONTH_FIRST] = _build_date(found, found["one"], found["two"])
    elif _ISO_WITH_TIME.fullmatch(text):
        with suppress(ValueError):
            dates = dict.fromkeys(DateOrder, datetime.fromisoformat(text))
    return {order: date for order, date in dates.items() if date}


def _build_date(found: re.Match[str], month: str, day: str) -> datetime | None:
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] in "Pp" else 0)
    try:
        return datetime(int(found["year"]), int(month), int(day), hour, minute, second)
    except ValueError:
        return None


class Record(NamedTuple):
    row: int
    values: tuple[Cell, ...]


class Table(NamedTuple):
    """The compared cells, by column, to avoid an object for each row."""

    row_numbers: Sequence[int]
    columns: Sequence[Sequence[PackedCell]]

    @property
    def height(self) -> int:
        return len(self.row_numbers)

    def record(self, index: int) -> Record:
        return Record(self.row_numbers[index], tuple(unpack(it[index]) for it in self.columns))


class CellFormats(NamedTuple):
    """How cells are written, according to the check and its reference. Columns are given by id."""

    as_text: Collection[str]
    mark: DecimalMark | None
    date_orders: Mapping[str, DateOrder | None]


def date_orders(reference: Layout, columns: Iterable[str]) -> dict[str, DateOrder | None]:
    """Infer each reference column's order of day and month. An ambiguous date is an error."""
    orders = {}
    for column in columns:
        cells = reference.column(column)
        orders[column] = _date_order(cells)
        for cell in () if orders[column] else _texts(cells):
            if len(set(date_readings(cell).values())) > 1:
                raise ContentError(
                    f"is ambiguous: the day or the month could be first in {cell}; write dates as"
                    f" YYYY-MM-DD, or put {quote(reference.names[column])} in the check's textColumns"
                )
    return orders


def read_table(layout: Layout, columns: Sequence[str], formats: CellFormats) -> Table:
    for column in columns:
        if formula := next((it for it in layout.column(column) if isinstance(it, Formula)), None):
            raise ContentError(
                f"has the formula {quote(formula)} in column {quote(layout.names[column])} and no value"
                " for it; write the value, or save the file from a spreadsheet"
            )
    parsed = [column for column in columns if column not in formats.as_text]
    file_mark = cache(lambda: _infer_file_mark(layout, parsed))

    def read(column: str) -> list[PackedCell]:
        cells = layout.column(column)
        if column in formats.as_text:
            return [it if isinstance(it, bytes) else format_cell(it).encode() for it in cells]
        mark = cache(
            lambda: (
                _only(_required_formats(map(number_readings, _texts(cells)))) or formats.mark or file_mark()
            )
        )
        return _interpret_column(layout, column, mark, _date_order(cells) or formats.date_orders[column])

    return Table(layout.row_numbers, list(map(read, columns)))


def _infer_file_mark(layout: Layout, columns: Sequence[str]) -> DecimalMark | None:
    """Return the decimal mark on which all numeric columns agree, if there is one."""
    marks: set[DecimalMark] = set()
    is_proven = layout.delimiter != ","
    for cells in map(layout.column, columns):
        if all(map(number_readings, _texts(cells))):
            unambiguous = (
                (text, readings) for text in _texts(cells) if len(readings := number_readings(text)) == 1
            )
            for text, readings in unambiguous:
                marks.update(readings)
                # In a comma-separated file "1,2" may be a list, so it cannot prove a mark by itself.
                is_proven = is_proven or not _MAYBE_A_LIST.fullmatch(text)
    return _only(marks) if is_proven else None


def _texts(cells: Iterable[PackedCell]) -> Iterator[str]:
    return (it.decode() for it in cells if it and isinstance(it, bytes))


def format_cell(cell: Cell) -> str:
    if isinstance(cell, datetime):
        return cell.date().isoformat() if cell.time() == time() and not cell.tzinfo else cell.isoformat(" ")
    return str(cell)


def _date_order(cells: Sequence[PackedCell]) -> DateOrder | None:
    return _only(_required_formats(map(date_readings, _texts(cells))))


def _interpret_column(
    layout: Layout, column: str, mark: Callable[[], DecimalMark | None], order: DateOrder | None
) -> list[PackedCell]:
    """Interpret a column's cells.

    `mark` is called only for an ambiguous number, because finding the decimal mark takes a pass over the
    file.
    """

    def value(row: int, packed: PackedCell) -> PackedCell:
        if not isinstance(packed, bytes):
            return _round_like_spreadsheet(packed) if isinstance(packed, Decimal) else packed
        if numbers := number_readings(cell := packed.decode()):
            if (number := _only(numbers.values())) is not None:
                return _round_like_spreadsheet(number)
            # Take 1.234 as a fraction, unless the delimiter is a semicolon, as in locales where it is 1234.
            default_mark = DecimalMark.POINT if "." in cell and layout.delimiter != ";" else None
            if (reading := mark() or default_mark) in numbers:
                return _round_like_spreadsheet(numbers[reading])
            raise ContentError(
                f"is ambiguous: {cell} in row {row}, column {quote(layout.names[column])}, could be "
                f"{' or '.join(map(str, numbers.values()))}; set the check's decimalMark"
            )
        if dates := date_readings(cell):
            # An ambiguous date stays text, so that only its own row is wrong.
            return dates[order] if order in dates else _only(dates.values()) or packed
        return packed.lower() if packed.lower() in _CASE_INSENSITIVE_WORDS else packed

    return list(map(value, layout.row_numbers, layout.column(column)))


def _required_formats(all_readings: Iterable[Mapping[_Format, object]]) -> set[_Format]:
    """Return the formats that some cell requires, because it can be read in no other."""
    return {reading for readings in all_readings if len(readings) == 1 for reading in readings}


def _only(items: Iterable[_Format]) -> _Format | None:
    """Return the only distinct item, or None if there are none or several."""
    distinct = set(items)
    return distinct.pop() if len(distinct) == 1 else None


def _round_like_spreadsheet(number: Decimal) -> Decimal:
    """Round a fraction to the 15 digits that spreadsheets keep. A whole number may be an id, so it is
    exact."""
    return number if number == number.to_integral_value() else _SPREADSHEET_DIGITS.plus(number)
