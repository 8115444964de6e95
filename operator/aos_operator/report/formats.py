"""Renders reports as JSON, terminal text, Markdown and CSV, escaping users' and agents' text in each."""

import csv
import io
import json
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from aos_operator.stream.text import one_line

JSON_FORMAT_VERSION = 1


def to_builtins(document: object) -> Any:
    return msgspec.to_builtins(document, enc_hook=lambda model: model.to_json())


def to_json(document: object) -> str:
    """Render JSON with a format version. It is ASCII, so it cannot hold terminal control characters."""
    fields = {"format": JSON_FORMAT_VERSION} | to_builtins(document)
    try:
        # msgspec indents a large report much faster than the json module does.
        return msgspec.json.format(json.dumps(fields), indent=2) + "\n"
    except msgspec.DecodeError:  # msgspec rejects the lone surrogates of a path that is not UTF-8.
        return json.dumps(fields, indent=2) + "\n"


_PIPED_WIDTH = 160
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~&#!$@]|(?<!\w)_|_(?!\w)|:(?=//)|(?<=www)\.")
# Where a spreadsheet would see a formula start. Some locales split cells at semicolons, so those count too.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[ "]*[-=+@])')


NO_VALUE = "-"


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 2  # how many leading columns hold text; the others hold right-aligned figures
    notes: Sequence[str] = ()


def make_table(
    title: str, headings: str, rows: Iterable[Iterable[object]], labels: int = 2, notes: Iterable[str] = ()
) -> Table:
    """Build a table from headings separated by "|". Control characters in cells are made visible."""
    cells = [[one_line(str(cell), 2000) for cell in row] for row in rows]
    return Table(title, headings.split("|"), cells, labels, [one_line(note, 2000) for note in notes])


def format_number(value: float | None, form: str = ".1f", unit: str = "") -> str:
    return NO_VALUE if value is None else f"{value:{form}}{unit}"


def format_interval(interval: Sequence[float] | None, form: str = ".1f") -> str:
    return NO_VALUE if interval is None else " to ".join(format(end, form) for end in interval)


def format_list(items: Iterable[str], most: int = 6) -> str:
    """Join items as a sentence would. Those beyond `most` are only counted."""
    listed = list(items)
    if len(listed) > most:
        listed[most - 1 :] = [f"{len(listed) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))


def to_terminal(lines: Iterable[str], tables: Iterable[Table]) -> str:
    width = Console().width if sys.stdout.isatty() else _PIPED_WIDTH
    console = Console(file=(text := io.StringIO()), width=width, color_system=None)
    for line in lines:
        console.print(Text(one_line(line, 4000)))
    for table in tables:
        rich_table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for index, heading in enumerate(table.headings):
            is_label = index < table.labels
            # Wrap headings rather than figures, and never truncate a cell.
            widest = max(len(it) for it in (*heading.split(), *(row[index] for row in table.rows)))
            rich_table.add_column(
                heading if is_label else Text(textwrap.fill(heading, max(widest, 10))),
                justify="left" if is_label else "right",
                overflow="fold",
            )
        for row in table.rows:
            rich_table.add_row(*map(Text, row))
        console.print(Text(f"\n{table.title}\n"), rich_table, *(Text(note) for note in table.notes), sep="\n")
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines()).strip("\n") + "\n"


def to_markdown(title: str, lines: Iterable[str], tables: Iterable[Table]) -> str:
    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_escape_markdown, cells))} |"

    blocks = [f"# {_escape_markdown(title)}", *map(_escape_markdown, lines)]
    for table in tables:
        rule = "".join("|---" if index < table.labels else "|--:" for index in range(len(table.headings)))
        body = "\n".join([row(table.headings), f"{rule}|", *map(row, table.rows)])
        blocks += [f"## {_escape_markdown(table.title)}", body, *map(_escape_markdown, table.notes)]
    return "\n\n".join(blocks) + "\n"


def to_csv(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_escape_formula(it) if isinstance(it, str) else it for it in row] for row in rows)
    return text.getvalue()


def _escape_formula(text: str) -> str:
    return _FORMULA_START.sub("'", one_line(text, 2000))


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text, 4000))
