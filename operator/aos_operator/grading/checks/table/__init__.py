"""Implements the `table` check, which compares a CSV, TSV or xlsx table with a reference.

A file goes through grid.py (bytes to cells), layout.py (finding the header), values.py (numbers and dates)
and comparison.py (matching rows).
"""

from aos_operator.grading.checks.table.comparison import check

__all__ = ["check"]
