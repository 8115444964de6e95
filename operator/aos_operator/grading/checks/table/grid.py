"""Splits a CSV, TSV or xlsx file into rows of cells, without interpreting the cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from aos_operator.grading.checks.context import MIB, ContentError, decode_content
from aos_operator.grading.checks.table.rows import MAX_CELL_CHARACTERS, MAX_COLUMNS, Rows, too_large_error

MAX_TABLE_BYTES = 16 * MIB

DELIMITERS = "\t;,|"  # a tie goes to the first, since a comma is the likeliest to be part of a value
NO_DELIMITER = "\x1f"  # a character that text does not contain, so each line is one cell
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


class Grid(NamedTuple):
    rows: Rows
    delimiter: str | None = None  # None in a workbook


def grids(content: bytes, sheet: str | None) -> Iterator[Grid]:
    """Yield each way to split the file: one for a workbook, and one per possible delimiter for text.

    layout.py chooses among them, because only the header shows which delimiter is right.
    """
    if content.startswith(_OLD_EXCEL):
        raise ContentError("is an xls file, or has a password; save it as xlsx or CSV")
    if content.startswith(b"PK\x03\x04"):
        # Importing openpyxl takes a fifth of a second, so do it only for a workbook.
        from aos_operator.grading.checks.table.workbook import sheet_rows

        yield Grid(sheet_rows(content, sheet))
        return
    content, delimiters = _utf8_and_delimiters(decode_content(content))
    errors = {}
    for delimiter in delimiters:
        try:
            yield Grid(_text_rows(content, delimiter), delimiter)
        except ContentError as error:
            errors[delimiter] = str(error)  # the error itself would keep the rows read so far alive
    # Almost any text parses as a single column. If every real delimiter failed, report that error instead.
    if errors and errors.keys() >= set(delimiters) - {NO_DELIMITER}:
        raise ContentError(next(iter(errors.values())))


def _utf8_and_delimiters(text: str) -> tuple[bytes, list[str]]:
    if stated := _STATED_DELIMITER.match(text):
        return text[stated.end() :].encode(), [stated[1]]
    return text.encode(), [*(it for it in DELIMITERS if it in text), NO_DELIMITER]


def _text_rows(content: bytes, delimiter: str) -> Rows:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    reader = csv.reader(_lines(content, delimiter), delimiter=delimiter, skipinitialspace=True)
    try:
        return Rows(enumerate(reader, start=1))
    except csv.Error as error:
        raise ContentError(f"is not CSV on line {reader.line_num}: {error}") from error


def _lines(content: bytes, delimiter: str) -> Iterator[str]:
    """Yield the lines, rejecting one with too many cells before the CSV reader allocates them all."""
    tokens = re.compile(f'"[^"]*"|({re.escape(delimiter)})')
    for line in io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline=""):
        if len(line) > MAX_COLUMNS:
            unquoted = (it for it in tokens.finditer(line) if it.lastindex)
            if next(islice(unquoted, MAX_COLUMNS, None), None):
                raise too_large_error()
        yield line
