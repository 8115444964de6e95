"""Tables for a terminal, as Markdown and as CSV. In each, a user's or an agent's text stays text."""

import csv
import io
import json
import re
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from aos_operator.stream.text import one_line

FORMAT = 1


def to_builtins(document: object) -> Any:
    return msgspec.to_builtins(document, enc_hook=lambda model: model.to_json())


def to_json(document: object) -> str:
    """With the format's version, and in ASCII, so that nothing in it can act on a terminal."""
    fields = {"format": FORMAT} | to_builtins(document)
    try:
        # The standard library is slow to indent a large report.
        return msgspec.json.format(json.dumps(fields), indent=2) + "\n"
    except msgspec.DecodeError:  # a path that is not UTF-8
        return json.dumps(fields, indent=2) + "\n"


_PIPED_WIDTH = 160
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&#!$@]|(?<!\w)_|_(?!\w)|:(?=//)|(?<=www)\.")
# A spreadsheet that splits at semicolons would find a formula after one, too.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[ "]*[-=+@])')


NO_VALUE = "-"


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 2  # columns of text, before those of figures
    notes: Sequence[str] = ()


def make_table(
    title: str, headings: str, rows: Iterable[Iterable[object]], labels: int = 2, notes: Iterable[str] = ()
) -> Table:
    """`headings` are separated by bars. No control character gets past this."""
    cells = [[one_line(str(cell), 2000) for cell in row] for row in rows]
    return Table(title, headings.split("|"), cells, labels, [one_line(note, 2000) for note in notes])


def format_number(value: float | None, form: str = ".1f", unit: str = "") -> str:
    return NO_VALUE if value is None else f"{value:{form}}{unit}"


def format_interval(interval: Sequence[float] | None, form: str = ".1f") -> str:
    return NO_VALUE if interval is None else " to ".join(format(end, form) for end in interval)


def to_terminal(lines: Iterable[str], tables: Iterable[Table]) -> str:
    width = Console().width if sys.stdout.isatty() else _PIPED_WIDTH
    console = Console(file=(text := io.StringIO()), width=width, color_system=None)
    for line in lines:
        console.print(Text(one_line(line, 4000)))
    for table in tables:
        drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for place, heading in enumerate(table.headings):
            is_label = place < table.labels
            # A heading wraps before a figure does, and nothing is ever cut short.
            widest = max(len(it) for it in (*heading.split(), *(row[place] for row in table.rows)))
            drawn.add_column(
                heading if is_label else Text(textwrap.fill(heading, max(widest, 10))),
                justify="left" if is_label else "right",
                overflow="fold",
            )
        for row in table.rows:
            drawn.add_row(*map(Text, row))
        console.print(Text(f"\n{table.title}\n"), drawn, *(Text(note) for note in table.notes), sep="\n")
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines()).strip("\n") + "\n"


def to_markdown(title: str, lines: Iterable[str], tables: Iterable[Table]) -> str:
    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_escaped, cells))} |"

    blocks = [f"# {_escaped(title)}", *map(_escaped, lines)]
    for table in tables:
        rule = "".join("|---" if place < table.labels else "|--:" for place in range(len(table.headings)))
        body = "\n".join([row(table.headings), f"{rule}|", *map(row, table.rows)])
        blocks += [f"## {_escaped(table.title)}", body, *map(_escaped, table.notes)]
    return "\n\n".join(blocks) + "\n"


def to_csv(rows: Sequence[Mapping[str, Any]], columns: Iterable[str] = ()) -> str:
    """What is nested becomes columns such as intervals.delta.low."""
    flat = [_flattened(row) for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys([*columns, *(name for row in flat for name in row)])))
    writer.writeheader()
    writer.writerows(flat)
    return text.getvalue()


def _flattened(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, list):
            is_interval = len(value) == 2 and not isinstance(value[0], str)
            value = dict(zip(("low", "high"), value, strict=True)) if is_interval else " ".join(value)
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = _cell(value) if isinstance(value, str) else value
    return flat


def _cell(text: str) -> str:
    return _FORMULA_START.sub("'", one_line(text, 2000))


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text, 4000))
