"""Finds a table's header among title rows, and so its delimiter."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from aos_operator.api.checks import column_id
from aos_operator.api.problems import did_you_mean
from aos_operator.grading.checks.context import ContentError, quote
from aos_operator.grading.checks.decimals import number_readings
from aos_operator.grading.checks.table.grid import NO_DELIMITER, Grid
from aos_operator.grading.checks.table.rows import PackedCell, Row, Rows, unpack

MAX_TITLE_ROWS = 50

UNNAMED = ""  # the id of a first column with no header, as pandas and R write a row's label


class Layout:
    def __init__(self, grid: Grid, index: int) -> None:
        self.header, self.delimiter = grid.rows[index], grid.delimiter
        self._rows, self._first = grid.rows, index + 1
        self.row_numbers = grid.rows.numbers[self._first :]
        self.names: dict[str, str] = {}  # by column id
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(str(unpack(it)) for it in self.header.cells):
            if (identity := column_id(name)) or place == 0:
                self.names[identity] = name or "with no header"
                self._places.setdefault(identity, []).append(place)

    @property
    def rows(self) -> Iterator[Row]:
        return self._rows.between(self._first)

    def column(self, identity: str) -> list[PackedCell]:
        place, *others = self._places[identity]
        if others:
            raise ContentError(f"has {len(others) + 1} columns called {quote(self.names[identity])}")
        return self._rows.column(place, self._first)

    def meant_columns(self) -> dict[str, str]:
        """Of a reference, where nothing may go uncompared but a count of the rows."""
        known = {place for places in self._places.values() for place in places}
        for row in self.rows:
            if stray := _filled(row) - known:
                raise ContentError(f"has no header for cell {min(stray) + 1} of row {row.number}; add one")
        labels = self.column(UNNAMED) if UNNAMED in self.names else []
        says_nothing = all(it == b"" for it in labels) or any(
            all(str(unpack(it)) == str(count) for count, it in enumerate(labels, start)) for start in (0, 1)
        )
        return {identity: name for identity, name in self.names.items() if identity or not says_nothing}


def find_layout_by_columns(grids: Iterable[Grid], wanted: Mapping[str, str]) -> Layout:
    """The table whose header has all of these, which are names by column id."""
    slipped = ""
    # Only the header of the nearest miss is kept, so that its rows can be freed.
    nearest: tuple[int, dict[str, str]] | None = None
    for grid in grids:
        for index in range(min(len(grid.rows), MAX_TITLE_ROWS + 1)):
            layout = Layout(grid, index)
            if wanted.keys() <= layout.names.keys():
                if not (row := _too_wide(layout)):
                    return layout
                # Unless it is one column with decimal commas, which a later grid shows.
                slipped = f"has {len(row.cells)} cells in row {row.number} and {len(layout.header.cells)}"
                break
            if nearest is None or _likeness(layout.names, wanted) > _likeness(nearest[1], wanted):
                nearest = layout.header.number, layout.names
    if slipped:
        raise ContentError(f"{slipped} in its header; put a value that holds a comma in quotes")
    if nearest is None:
        raise ContentError("is empty")
    number, names = nearest
    name = next(name for identity, name in wanted.items() if identity not in names)
    present = list(names.values())[:100]
    hint = did_you_mean(name, present) or f"; row {number} has {', '.join(map(quote, present))}"
    raise ContentError(f"has no column {quote(name)}{hint}")


def find_layout_by_shape(grids: Iterable[Grid]) -> Layout:
    """For a table of which no column is known: the header is the first row that is as wide as the table."""
    grid = max(grids, key=_regularity)
    if not grid.rows:
        raise ContentError("is empty")
    used = {place for row in grid.rows.between() for place in _filled(row)}
    needed = used - {min(used)} if len(used) > 1 else used
    for index, row in enumerate(grid.rows.between(0, MAX_TITLE_ROWS + 1)):
        if needed <= _filled(row):
            is_doubtful = _filled(row) != used or _is_set_apart(grid.rows, index)
            if not (is_doubtful and _may_be_header(grid.rows.between(index + 1, index + 2), used)):
                return Layout(grid, index)
            if len(used) == 1 or any(_has_number(it) for it in grid.rows.between(index + 2, index + 3)):
                continue
            if not _is_set_apart(grid.rows, index):
                return Layout(grid, index)
            break
        if len(_filled(row)) > max(len(used) / 2, 1):
            break
    raise ContentError(
        "has no row that is clearly its header; give each column a name, or name one in the check's keys"
    )


def _likeness(names: Mapping[str, str], wanted: Collection[str]) -> tuple[int, int]:
    return len(names.keys() & wanted), len(names)


def _too_wide(layout: Layout) -> Row | None:
    """A row in which a comma may have split a value, so that which cells belong together is a guess."""
    wider = (row for row in layout.rows if len(row.cells) > len(layout.header.cells))
    return next(wider, None) if layout.delimiter == "," else None


def _regularity(grid: Grid) -> float:
    """How many rows have the same number of cells. A single column wins only if nothing splits evenly."""
    if grid.delimiter == NO_DELIMITER:
        is_numbers = len(grid.rows) > 1 and all(
            number_readings(str(unpack(row.cells[0]))) for row in grid.rows.between(1)
        )
        return len(grid.rows) - 0.5 if is_numbers else min(len(grid.rows) / 2, 1.5)
    widths = Counter(width for width in grid.rows.widths if width > 1)
    return max(widths.values(), default=0) + (0.25 if grid.rows and grid.rows.widths[0] > 1 else -0.25)


def _filled(row: Row) -> set[int]:
    return {place for place, cell in enumerate(row.cells) if cell != b""}


def _has_number(row: Row) -> bool:
    return any(not isinstance(cell, str) or number_readings(cell) for cell in map(unpack, row.cells))


def _may_be_header(rows: Iterable[Row], used: set[int]) -> bool:
    return any(_filled(row) == used and not _has_number(row) for row in rows)


def _is_set_apart(rows: Rows, index: int) -> bool:
    """A title, by the empty row under it. In a file that is spaced throughout, that says nothing."""
    later = rows.numbers[index + 1 : index + 3]
    return len(later) == 2 and rows.numbers[index] + 1 < later[0] == later[1] - 1
