"""Stores a table's cells compactly, so that half a million fit in a check's memory whatever the shape."""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from aos_operator.grading.checks.context import ContentError, normalize_text

MAX_CELLS = 500_000
MAX_COLUMNS = 100_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_ROWS = 2**20  # empty ones included


class Formula(str):
    """A formula with no saved value, as when a program wrote the file and no spreadsheet has opened it."""


Cell = str | Decimal | datetime
# Text is stored as UTF-8, since one emoji makes a str take four bytes for each of its characters.
PackedCell = bytes | Formula | Decimal | datetime


def pack(value: object) -> PackedCell:
    if isinstance(value, bytes | datetime | Formula):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf:
        return Decimal(repr(value))
    if len(text := "" if value is None else str(value)) > MAX_CELL_CHARACTERS:
        raise ContentError(f"has a cell of more than {MAX_CELL_CHARACTERS:,} characters")
    return normalize_text(text).encode()


def unpack(cell: PackedCell) -> Cell:
    return cell.decode() if isinstance(cell, bytes) else cell


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: Sequence[PackedCell]  # at least one, and without trailing empty cells


class Rows:
    """A table's non-empty rows. All cells are in one list, to avoid an object for each row."""

    def __init__(self, lines: Iterable[tuple[int, Sequence[object]]] = ()) -> None:
        """`lines` yields each row's number and its values."""
        self.numbers = array("I")
        self.widths = array("I")  # including trailing empty cells
        self._starts = array("I", [0])
        self._cells: list[PackedCell] = []
        count = 0
        for number, values in lines:
            if (count := count + len(values)) > MAX_CELLS or number > MAX_ROWS or len(values) > MAX_COLUMNS:
                raise too_large_error()
            cells = list(map(pack, values))
            while cells and cells[-1] == b"":
                cells.pop()
            if cells:
                self._cells += cells
                self._starts.append(len(self._cells))
                self.numbers.append(number)
                self.widths.append(len(values))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> Row:
        return Row(self.numbers[index], self._cells[self._starts[index] : self._starts[index + 1]])

    def between(self, start: int = 0, stop: int = MAX_ROWS) -> Iterator[Row]:
        return map(self.__getitem__, range(start, min(stop, len(self))))

    def column(self, position: int, start: int) -> list[PackedCell]:
        """Return the cells at this position, in the rows from index `start` on."""
        bounds = zip(self._starts[start:-1], self._starts[start + 1 :], strict=True)
        return [self._cells[first + position] if first + position < end else b"" for first, end in bounds]


def too_large_error() -> ContentError:
    return ContentError(f"has more than {MAX_CELLS:,} cells, {MAX_COLUMNS:,} columns or {MAX_ROWS:,} rows")
