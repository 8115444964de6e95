"""What a table's cells mean. Where a cell reads two ways, the others say which, or nobody guesses."""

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


class DateOrder(Enum):
    DAY_FIRST = "day first"
    MONTH_FIRST = "month first"


def date_readings(text: str) -> dict[DateOrder, datetime]:
    """What the text means under each order that it can have."""
    dates: dict[DateOrder, datetime | None] = {}
    if found := _YEAR_FIRST.fullmatch(text):
        dates = dict.fromkeys(DateOrder, _date(found, found["month"], found["day"]))
    elif found := _YEAR_LAST.fullmatch(text):
        dates[DateOrder.DAY_FIRST] = _date(found, found["two"], found["one"])
        if found["gap"] != ".":  # nobody who writes points puts the month first
            dates[DateOrder.MONTH_FIRST] = _date(found, found["one"], found["two"])
    elif _ISO_WITH_TIME.fullmatch(text):
        with suppress(ValueError):
            dates = dict.fromkeys(DateOrder, datetime.fromisoformat(text))
    return {order: date for order, date in dates.items() if date}


def _date(found: re.Match[str], month: str, day: str) -> datetime | None:
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] in "Pp" else 0)
    try:
        return datetime(int(found["year"]), int(month), int(day), hour, minute, second)
    except ValueError:
        return None


_Way = TypeVar("_Way")

_SPREADSHEET_DIGITS = Context(prec=15)
_IN_ANY_CASE = {b"true", b"false", b"nan", b"inf", b"-inf"}
_MAYBE_A_LIST = re.compile(r"\d+,\d+")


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
    """What the check and its reference say about how cells are written. Columns go by id."""

    as_text: Collection[str]
    mark: DecimalMark | None
    date_orders: Mapping[str, DateOrder | None]


def date_orders(reference: Layout, columns: Iterable[str]) -> dict[str, DateOrder | None]:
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


def read_table(layout: Layout, columns: Sequence[str], habits: CellFormats) -> Table:
    for column in columns:
        if formula := next((it for it in layout.column(column) if isinstance(it, Formula)), None):
            raise ContentError(
                f"has the formula {quote(formula)} in column {quote(layout.names[column])} and no value"
                " for it; write the value, or save the file from a spreadsheet"
            )
    parsed = [column for column in columns if column not in habits.as_text]
    files_mark = cache(lambda: _files_mark(layout, parsed))

    def read(column: str) -> list[PackedCell]:
        cells = layout.column(column)
        if column in habits.as_text:
            return [it if isinstance(it, bytes) else format_cell(it).encode() for it in cells]
        mark = cache(
            lambda: _sole(_only_ways(map(number_readings, _texts(cells)))) or habits.mark or files_mark()
        )
        return _column(layout, column, mark, _date_order(cells) or habits.date_orders[column])

    return Table(layout.row_numbers, list(map(read, columns)))


def _files_mark(layout: Layout, columns: Sequence[str]) -> DecimalMark | None:
    """The decimal mark on which all columns of numbers agree."""
    marks: set[DecimalMark] = set()
    is_proven = layout.delimiter != ","
    for cells in map(layout.column, columns):
        if all(map(number_readings, _texts(cells))):
            telling = ((text, ways) for text in _texts(cells) if len(ways := number_readings(text)) == 1)
            for text, ways in telling:
                marks.update(ways)
                # Between commas, "1,2" may be a list. It can contradict other numbers, but not decide.
                is_proven = is_proven or not _MAYBE_A_LIST.fullmatch(text)
    return _sole(marks) if is_proven else None


def _texts(cells: Iterable[PackedCell]) -> Iterator[str]:
    return (it.decode() for it in cells if it and isinstance(it, bytes))


def format_cell(cell: Cell) -> str:
    if isinstance(cell, datetime):
        return cell.date().isoformat() if cell.time() == time() and not cell.tzinfo else cell.isoformat(" ")
    return str(cell)


def _date_order(cells: Sequence[PackedCell]) -> DateOrder | None:
    return _sole(_only_ways(map(date_readings, _texts(cells))))


def _column(
    layout: Layout, column: str, mark: Callable[[], DecimalMark | None], order: DateOrder | None
) -> list[PackedCell]:
    """`mark` is called only for a number that reads two ways, since finding it takes a pass over the file."""

    def value(row: int, packed: PackedCell) -> PackedCell:
        if not isinstance(packed, bytes):
            return _rounded(packed) if isinstance(packed, Decimal) else packed
        if numbers := number_readings(cell := packed.decode()):
            if (number := _sole(numbers.values())) is not None:
                return _rounded(number)
            # Programs write 1.234, and spreadsheets that mean a thousand by it write semicolons.
            usual = DecimalMark.POINT if "." in cell and layout.delimiter != ";" else None
            if (way := mark() or usual) in numbers:
                return _rounded(numbers[way])
            raise ContentError(
                f"is ambiguous: {cell} in row {row}, column {quote(layout.names[column])}, could be "
                f"{' or '.join(map(str, numbers.values()))}; set the check's decimalMark"
            )
        if dates := date_readings(cell):
            # One that reads both ways stays text, so that only its own row is wrong.
            return dates[order] if order in dates else _sole(dates.values()) or packed
        return packed.lower() if packed.lower() in _IN_ANY_CASE else packed

    return list(map(value, layout.row_numbers, layout.column(column)))


def _only_ways(all_readings: Iterable[Mapping[_Way, object]]) -> set[_Way]:
    return {way for ways in all_readings if len(ways) == 1 for way in ways}


def _sole(items: Iterable[_Way]) -> _Way | None:
    distinct = set(items)
    return distinct.pop() if len(distinct) == 1 else None


def _rounded(number: Decimal) -> Decimal:
    """Spreadsheets keep 15 digits of a fraction. A whole number may be an id, and keeps them all."""
    return number if number == number.to_integral_value() else _SPREADSHEET_DIGITS.plus(number)
