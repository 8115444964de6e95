"""A CSV, TSV or xlsx table."""

from collections.abc import Sequence

from aos_operator.api.checks import TableCheck, column_id
from aos_operator.grading.checks.case import CheckContext, CheckedFile, CheckOutcome, ContentError
from aos_operator.grading.checks.table.grid import MAX_TABLE_BYTES, grids
from aos_operator.grading.checks.table.layout import Layout, by_shape, with_columns
from aos_operator.grading.checks.table.matching import Column, Comparison, keys_of
from aos_operator.grading.checks.table.values import Habits, Table, date_orders, read_table


def check(spec: TableCheck, case: CheckContext) -> CheckOutcome:
    reference, output = case.reference(spec.reference), case.output(spec.path)
    with reference.blamed():
        expected, names, habits = _read_reference(reference, spec)
        columns = [_column(spec, identity, name) for identity, name in names.items()]
        if spec.keys:
            _require_distinct_keys(expected, columns)
    with output.blamed():
        found = read_table(
            with_columns(grids(output.content(MAX_TABLE_BYTES), spec.sheet), names), list(names), habits
        )

    comparison = Comparison(found, expected, columns)
    if (fault := comparison.first_fault()) is None:
        return CheckOutcome(1, f"{spec.path} has the expected {expected.height:,} row(s)")
    right, total = comparison.right_rows, max(found.height, expected.height)
    message = f"{spec.path}: {right:,} of {total:,} rows are right; {fault}"
    return CheckOutcome(right / total if spec.partial_credit else 0, message)


def _read_reference(reference: CheckedFile, spec: TableCheck) -> tuple[Table, dict[str, str], Habits]:
    """Also returns the names of the compared columns, by id."""
    layout = _reference_layout(reference.content(MAX_TABLE_BYTES), spec)
    as_text, ignored = set(map(column_id, spec.text_columns)), set(map(column_id, spec.ignore_columns))
    names = {identity: name for identity, name in layout.meant_columns().items() if identity not in ignored}
    if not names:
        raise ContentError("has no column left to compare; shorten ignoreColumns")
    habits = Habits(as_text, spec.decimal_mark, date_orders(layout, names.keys() - as_text))
    return read_table(layout, list(names), habits), names, habits


def _reference_layout(content: bytes, spec: TableCheck) -> Layout:
    toleranced = [it.column for it in spec.column_tolerances]
    named = {column_id(it): it for it in (*spec.keys, *spec.ignore_columns, *spec.text_columns, *toleranced)}
    candidates = grids(content, spec.sheet)
    return with_columns(candidates, named) if named else by_shape(candidates)


def _column(spec: TableCheck, identity: str, name: str) -> Column:
    is_key = identity in map(column_id, spec.keys) or not (spec.keys or spec.ordered)
    own = (it for it in spec.column_tolerances if column_id(it.column) == identity)
    return Column(name, is_key, next(own, spec.tolerance))


def _require_distinct_keys(expected: Table, columns: Sequence[Column]) -> None:
    first_rows: dict[object, int] = {}
    for row, key in zip(expected.row_numbers, keys_of(expected, columns), strict=True):
        if (first := first_rows.setdefault(key, row)) != row:
            raise ContentError(f"has the same keys in rows {first} and {row}; add a column to keys")
