"""The `table` check, which compares CSV, TSV and xlsx tables."""

from aos_operator.grading.checks.table.comparison import check

__all__ = ["check"]
