"""Finds a table's header row, which may be below title rows, and thereby chooses its delimiter."""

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
    """A grid in which the row at `index` is taken as the header. Columns are looked up by their
    `column_id`."""

    def __init__(self, grid: Grid, index: int) -> None:
        self.header, self.delimiter = grid.rows[index], grid.delimiter
        self._rows, self._first = grid.rows, index + 1
        self.row_numbers = grid.rows.numbers[self._first :]
        self.names: dict[str, str] = {}  # by column id
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(str(unpack(it)) for it in self.header.cells):
            if (column_key := column_id(name)) or position == 0:
                self.names[column_key] = name or "with no header"
                self._positions.setdefault(column_key, []).append(position)

    @property
    def rows(self) -> Iterator[Row]:
        return self._rows.between(self._first)

    def column(self, column_key: str) -> list[PackedCell]:
        position, *others = self._positions[column_key]
        if others:
            raise ContentError(f"has {len(others) + 1} columns called {quote(self.names[column_key])}")
        return self._rows.column(position, self._first)

    def data_columns(self) -> dict[str, str]:
        """Return the names, by id, of a reference's columns that hold data.

        Only an unnamed first column that is empty or just numbers the rows is omitted. Any other cell
        without a header is an error, because it would go uncompared.
        """
        known = {position for positions in self._positions.values() for position in positions}
        for row in self.rows:
            if stray := _filled_positions(row) - known:
                raise ContentError(f"has no header for cell {min(stray) + 1} of row {row.number}; add one")
        labels = self.column(UNNAMED) if UNNAMED in self.names else []
        is_row_index = all(it == b"" for it in labels) or any(
            all(str(unpack(it)) == str(count) for count, it in enumerate(labels, start)) for start in (0, 1)
        )
        return {column_key: name for column_key, name in self.names.items() if column_key or not is_row_index}


def find_layout_by_columns(grids: Iterable[Grid], wanted: Mapping[str, str]) -> Layout:
    """Find the header that has all the `wanted` columns, which are given as names by column id."""
    width_mismatch = ""
    # Remember only the header of the closest match, for the error, so that its rows can be freed.
    nearest: tuple[int, dict[str, str]] | None = None
    for grid in grids:
        for index in range(min(len(grid.rows), MAX_TITLE_ROWS + 1)):
            layout = Layout(grid, index)
            if wanted.keys() <= layout.names.keys():
                if not (row := _find_too_wide_row(layout)):
                    return layout
                # Report this only if no later grid fits: it may be one column with decimal commas.
                width_mismatch = (
                    f"has {len(row.cells)} cells in row {row.number} and {len(layout.header.cells)}"
                )
                break
            if nearest is None or _similarity(layout.names, wanted) > _similarity(nearest[1], wanted):
                nearest = layout.header.number, layout.names
    if width_mismatch:
        raise ContentError(f"{width_mismatch} in its header; put a value that holds a comma in quotes")
    if nearest is None:
        raise ContentError("is empty")
    number, names = nearest
    name = next(name for column_key, name in wanted.items() if column_key not in names)
    present = list(names.values())[:100]
    hint = did_you_mean(name, present) or f"; row {number} has {', '.join(map(quote, present))}"
    raise ContentError(f"has no column {quote(name)}{hint}")


def find_layout_by_shape(grids: Iterable[Grid]) -> Layout:
    """Find the header when no column name is known: it is the first row that is as wide as the table."""
    grid = max(grids, key=_regularity)
    if not grid.rows:
        raise ContentError("is empty")
    used = {position for row in grid.rows.between() for position in _filled_positions(row)}
    needed = used - {min(used)} if len(used) > 1 else used
    for index, row in enumerate(grid.rows.between(0, MAX_TITLE_ROWS + 1)):
        if needed <= _filled_positions(row):
            # The row may be a title instead, if the next row also looks like a header.
            is_doubtful = _filled_positions(row) != used or _is_followed_by_gap(grid.rows, index)
            if not (is_doubtful and _may_be_header(grid.rows.between(index + 1, index + 2), used)):
                return Layout(grid, index)
            if len(used) == 1 or any(_has_number(it) for it in grid.rows.between(index + 2, index + 3)):
                continue
            if not _is_followed_by_gap(grid.rows, index):
                return Layout(grid, index)
            break
        if len(_filled_positions(row)) > max(len(used) / 2, 1):
            break
    raise ContentError(
        "has no row that is clearly its header; give each column a name, or name one in the check's keys"
    )


def _similarity(names: Mapping[str, str], wanted: Collection[str]) -> tuple[int, int]:
    return len(names.keys() & wanted), len(names)


def _find_too_wide_row(layout: Layout) -> Row | None:
    """Return a row with more cells than the header, in which an unquoted comma may have split a value."""
    wider = (row for row in layout.rows if len(row.cells) > len(layout.header.cells))
    return next(wider, None) if layout.delimiter == "," else None


def _regularity(grid: Grid) -> float:
    """Score a grid by how many rows have the same width. One column wins only if no delimiter splits
    evenly."""
    if grid.delimiter == NO_DELIMITER:
        is_numbers = len(grid.rows) > 1 and all(
            number_readings(str(unpack(row.cells[0]))) for row in grid.rows.between(1)
        )
        return len(grid.rows) - 0.5 if is_numbers else min(len(grid.rows) / 2, 1.5)
    widths = Counter(width for width in grid.rows.widths if width > 1)
    return max(widths.values(), default=0) + (0.25 if grid.rows and grid.rows.widths[0] > 1 else -0.25)


def _filled_positions(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row.cells) if cell != b""}


def _has_number(row: Row) -> bool:
    return any(not isinstance(cell, str) or number_readings(cell) for cell in map(unpack, row.cells))


def _may_be_header(rows: Iterable[Row], used: set[int]) -> bool:
    return any(_filled_positions(row) == used and not _has_number(row) for row in rows)


def _is_followed_by_gap(rows: Rows, index: int) -> bool:
    """Whether an empty row follows this one, as under a title. It does not count if all rows are spaced."""
    later = rows.numbers[index + 1 : index + 3]
    return len(later) == 2 and rows.numbers[index] + 1 < later[0] == later[1] - 1
