"""Reads one sheet of an xlsx file into Rows.

openpyxl interprets each cell, but this module walks the XML itself. openpyxl's own reader uses memory for
every row and string, and needs a second copy of the workbook to show formulas.
"""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from aos_operator.api.problems import did_you_mean
from aos_operator.grading.checks.context import MIB, ContentError, normalize_text
from aos_operator.grading.checks.table.rows import (
    MAX_COLUMNS,
    Formula,
    PackedCell,
    Rows,
    pack,
    too_large_error,
)

MAX_UNZIPPED_BYTES = 64 * MIB

_ROW, _CELL, _FORMULA, _STRING, _TEXT, _RUN = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "c", "f", "si", "t", "r")
)


class _Reader(ExcelReader):
    package: Any

    def read_strings(self) -> None:
        self.strings: list[PackedCell] = []
        if (part := self.package.find(SHARED_STRINGS)) is None:
            return
        with self.archive.open(part.PartName[1:]) as source:
            for element in _elements(source, _STRING):
                runs = (element, *element.findall(_RUN))
                self.strings.append(
                    pack("".join(it.findtext(_TEXT, "") for it in runs).replace("x005F_", ""))
                )


def sheet_rows(content: bytes, name: str | None) -> Rows:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(it.file_size for it in archive.infolist()) > MAX_UNZIPPED_BYTES:
                raise ContentError(f"unpacks to more than {MAX_UNZIPPED_BYTES // MIB} MiB")
        reader = _Reader(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        with warnings.catch_warnings(action="ignore"), closing(reader.archive):
            reader.read()
            return _read_chosen_sheet(reader, name)
    except (ContentError, MemoryError):
        raise
    except Exception as error:  # openpyxl can raise any type of error for a damaged file
        raise ContentError(f"is not a whole xlsx workbook ({type(error).__name__})") from error


def _read_chosen_sheet(reader: _Reader, name: str | None) -> Rows:
    book, filled = reader.wb, {}
    for sheet in book.worksheets:
        is_candidate = _has_name(sheet.title, name) if name else sheet.sheet_state == "visible"
        if is_candidate and (rows := Rows(_lines(sheet, reader.strings))):
            filled[sheet.title] = rows
        if len(filled) > 1:
            raise ContentError(f"has the sheets {' and '.join(filled)}; name one in the check's sheet")
    if name and not any(_has_name(title, name) for title in book.sheetnames):
        raise ContentError(f"has no sheet {name!r}{did_you_mean(name, book.sheetnames)}")
    return next(iter(filled.values()), Rows())


def _lines(sheet: Any, strings: Any) -> Iterator[tuple[int, list[PackedCell]]]:
    book, number = sheet.parent, 0
    values: list[PackedCell] = []
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source, strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        for element in _elements(source, _CELL, _ROW):
            if element.tag == _ROW:
                number = int(float(element.get("r", number + 1)))
                yield number, values
                values, parser.col_counter = [], 0
                continue
            cell = parser.parse_cell(element)
            value, formula = cell["value"], element.findtext(_FORMULA)
            # Detect a formula with no saved value. One whose value is empty text has the type str instead.
            if formula is not None and (cell["data_type"], value) == ("n", None):
                value = Formula(f"={formula}")
            if cell["column"] > MAX_COLUMNS:
                raise too_large_error()
            values += [b""] * (cell["column"] - len(values))
            values[cell["column"] - 1] = pack(value)


def _elements(source: IO[bytes], *tags: str) -> Iterator[Element]:
    """Stream the complete elements that have one of these tags. Only those with the first keep their
    children."""
    parents: list[Element] = []
    inside = 0
    for event, element in iterparse(source, ("start", "end")):
        if event == "start":
            parents.append(element)
            inside += element.tag == tags[0]
            continue
        parents.pop()
        inside -= element.tag == tags[0]
        if element.tag in tags:
            yield element
        if parents and not inside:
            parents[-1].remove(element)


def _has_name(title: str, name: str) -> bool:
    return normalize_text(title).casefold() == normalize_text(name).casefold()
