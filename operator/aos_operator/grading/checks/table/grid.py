"""From a file's bytes to rows of cells, with no thought yet of what they mean."""

import csv
import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from aos_operator.api.problems import suggestion
from aos_operator.grading.checks.case import MIB, ContentError, decoded, plain

MOST_BYTES = 16 * MIB
MOST_UNZIPPED_BYTES = 64 * MIB
MOST_CELLS = 500_000
MOST_ROWS = 2**20  # empty ones included

DELIMITERS = "\t;,|"  # a tie goes to the first, since a comma is the likeliest to be part of a value
NO_DELIMITER = "\x1f"
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"

Cell = str | Decimal | datetime


class Formula(str):
    """One that has no saved value, as when a program wrote it and no spreadsheet has opened the file."""


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: Sequence[Cell]  # without empty ones at the end; never none
    width: int  # with them


class Grid(NamedTuple):
    rows: list[Row]
    delimiter: str | None = None  # None in a workbook


def grids(content: bytes, sheet: str | None) -> Iterator[Grid]:
    """Each way to read the file. Text may have any of several delimiters, and only its header can tell."""
    if content.startswith(_OLD_EXCEL):
        raise ContentError("is an xls file, or has a password; save it as xlsx or CSV")
    if content.startswith(b"PK\x03\x04"):
        yield Grid(_sheet_rows(content, sheet))
        return
    text = decoded(content)
    if stated := _STATED_DELIMITER.match(text):
        text, delimiters = text[stated.end() :], [stated[1]]
    else:
        delimiters = [*(it for it in DELIMITERS if it in text), NO_DELIMITER]
    faults = {}
    for delimiter in delimiters:
        try:
            yield Grid(_text_rows(text, delimiter), delimiter)
        except ContentError as error:
            faults[delimiter] = error
    # With no delimiter nearly anything reads, and that would hide what is wrong with the real one.
    if faults and faults.keys() >= set(delimiters) - {NO_DELIMITER}:
        raise next(iter(faults.values()))


def _text_rows(text: str, delimiter: str) -> list[Row]:
    csv.field_size_limit(MOST_BYTES)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        return _rows(reader)
    except csv.Error as error:
        raise ContentError(f"is not CSV on line {reader.line_num}: {error}") from error


def _sheet_rows(content: bytes, name: str | None) -> list[Row]:
    import openpyxl  # a fifth of a second, which a CSV should not pay

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(it.file_size for it in archive.infolist()) > MOST_UNZIPPED_BYTES:
                raise ContentError(f"unpacks to more than {MOST_UNZIPPED_BYTES // MIB} MiB")
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as book,
            closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True)) as formulas,
        ):
            filled = {}
            for sheet in book.worksheets:
                is_meant = _is_called(sheet.title, name) if name else sheet.sheet_state == "visible"
                if is_meant and (rows := _rows(_saved_values(sheet, formulas[sheet.title]))):
                    filled[sheet.title] = rows
                if len(filled) > 1:
                    raise ContentError(
                        f"has the sheets {' and '.join(filled)}; name one in the check's sheet"
                    )
            if name and not any(_is_called(title, name) for title in book.sheetnames):
                raise ContentError(f"has no sheet {name!r}{suggestion(name, book.sheetnames)}")
    except (ContentError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets out whatever a damaged part makes it raise
        raise ContentError(f"is not a whole xlsx workbook ({type(error).__name__})") from error
    return next(iter(filled.values()), [])


def _saved_values(values: Any, formulas: Any) -> Iterator[list[object]]:
    """Of two views of one sheet. Empty text that a formula gave is saved with the type str."""
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some writers state them wrongly
    for saved, written in zip(values.iter_rows(), formulas.iter_rows(), strict=True):
        yield [
            Formula(source.value)
            if (source.data_type, it.data_type, it.value) == ("f", "n", None)
            else it.value
            for it, source in zip(saved, written, strict=True)
        ]


def _is_called(title: str, name: str) -> bool:
    return plain(title).casefold() == plain(name).casefold()


def _rows(lines: Iterable[Sequence[object]]) -> list[Row]:
    rows, count = [], 0
    for number, values in enumerate(lines, start=1):
        if (count := count + len(values)) > MOST_CELLS or number > MOST_ROWS:
            raise ContentError(f"has more than {MOST_CELLS:,} cells or {MOST_ROWS:,} rows")
        cells = list(map(_cell, values))
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            rows.append(Row(number, cells, len(values)))
    return rows


def _cell(value: object) -> Cell:
    if isinstance(value, datetime | Formula):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf:
        return Decimal(repr(value))
    return "" if value is None else plain(str(value))
