"""Finds a table's header among title rows, and so its delimiter."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from aos_operator.api.problems import suggestion
from aos_operator.grading.checks.case import ContentError, quoted
from aos_operator.grading.checks.numerals import readings
from aos_operator.grading.checks.table.grid import NO_DELIMITER, Cell, Grid, Row
from aos_operator.suites.check_rules import column_id

MOST_TITLE_ROWS = 50


class Layout(NamedTuple):
    header: Row
    rows: Sequence[Row]
    delimiter: str | None

    @property
    def names(self) -> dict[str, str]:
        """By column id. A column with no header, such as the index that pandas writes, is not among them."""
        return {column_id(str(cell)): str(cell) for cell in self.header.cells if cell != ""}

    def column(self, identity: str) -> list[Cell]:
        places = [n for n, cell in enumerate(self.header.cells) if column_id(str(cell)) == identity]
        if len(places) > 1:
            raise ContentError(f"has {len(places)} columns called {quoted(self.names[identity])}")
        return [row.cells[places[0]] if places[0] < len(row.cells) else "" for row in self.rows]


def with_columns(grids: Iterable[Grid], wanted: Mapping[str, str]) -> Layout:
    """The table whose header has all of these, which are names by column id."""
    nearest: Layout | None = None
    slipped: Layout | None = None
    for grid in grids:
        for index in range(min(len(grid.rows), MOST_TITLE_ROWS + 1)):
            layout = _headed_at(grid, index)
            if wanted.keys() <= layout.names.keys():
                if not _too_wide(layout):
                    return layout
                slipped = layout  # unless it is one column with decimal commas, which a later grid shows
                break
            if nearest is None or _likeness(layout, wanted) > _likeness(nearest, wanted):
                nearest = layout
    if slipped and (row := _too_wide(slipped)):
        raise ContentError(
            f"has {len(row.cells)} cells in row {row.number} and {len(slipped.header.cells)} in its header; "
            "put a value that holds a comma in quotes"
        )
    if nearest is None:
        raise ContentError("is empty")
    name = next(name for identity, name in wanted.items() if identity not in nearest.names)
    present = list(nearest.names.values())[:100]
    hint = suggestion(name, present) or f"; row {nearest.header.number} has {', '.join(map(quoted, present))}"
    raise ContentError(f"has no column {quoted(name)}{hint}")


def by_shape(grids: Iterable[Grid]) -> Layout:
    """For a table of which no column is known: the header is the first row that is as wide as the table."""
    grid = max(grids, key=_regularity)
    if not grid.rows:
        raise ContentError("is empty")
    used = {place for row in grid.rows for place in _filled(row)}
    needed = used - {min(used)} if len(used) > 1 else used
    for index, row in enumerate(grid.rows[: MOST_TITLE_ROWS + 1]):
        if needed <= _filled(row):
            if len(used) == 1 and _is_set_apart(grid.rows, index):
                continue
            return _headed_at(grid, index)
        if len(_filled(row)) > max(len(used) / 2, 1):
            break
    raise ContentError(
        "has no row that is clearly its header; give each column a name, or name one in the check's keys"
    )


def _headed_at(grid: Grid, index: int) -> Layout:
    return Layout(grid.rows[index], grid.rows[index + 1 :], grid.delimiter)


def _likeness(layout: Layout, wanted: Collection[str]) -> tuple[int, int]:
    return len(layout.names.keys() & wanted), len(layout.names)


def _too_wide(layout: Layout) -> Row | None:
    """A row in which a comma may have split a value, so that which cells belong together is a guess."""
    wider = (row for row in layout.rows if len(row.cells) > len(layout.header.cells))
    return next(wider, None) if layout.delimiter == "," else None


def _regularity(grid: Grid) -> float:
    """How many rows have the same number of cells. A single column wins only if nothing splits evenly."""
    if grid.delimiter == NO_DELIMITER:
        is_numbers = len(grid.rows) > 1 and all(readings(str(row.cells[0])) for row in grid.rows[1:])
        return len(grid.rows) - 0.5 if is_numbers else min(len(grid.rows) / 2, 1.5)
    widths = Counter(len(row.cells) for row in grid.rows if len(row.cells) > 1)
    is_header_only = len(grid.rows) <= 2 and grid.rows and len(grid.rows[0].cells) > 1
    return max(widths.values(), default=0) + (0.25 if is_header_only else -0.25)


def _filled(row: Row) -> set[int]:
    return {place for place, cell in enumerate(row.cells) if cell != ""}


def _is_set_apart(rows: Sequence[Row], index: int) -> bool:
    """A title, by the empty row under it. In a file that is spaced throughout, that says nothing."""
    later = rows[index + 1 : index + 3]
    return len(later) == 2 and rows[index].number + 1 < later[0].number == later[1].number - 1
