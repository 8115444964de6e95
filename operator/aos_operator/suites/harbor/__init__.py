"""Task folders in Harbor's layout."""

from aos_operator.suites.harbor.reader import read_harbor_task

__all__ = ["read_harbor_task"]
