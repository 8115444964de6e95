"""What passes between the operator and the process that fetches.

The order goes in on stdin. Out come a line with the report and, if all is well, the blobs and the suite.
"""

from msgspec import Struct

FIELD = "spec.suite.git"


class Order(Struct, frozen=True):
    url: str
    ref: str | None
    path: str
    folder: str
    max_bytes: int
    max_files: int
    max_memory: int
    seconds: float


class Report(Struct, frozen=True):
    problems: list[tuple[str, str, str]] = []  # each an api.problems.Problem
    commit: str = ""
    blobs: int = 0
    document_size: int = 0
