"""What passes between the operator and the process that fetches.

In goes a line with the order. Out comes a line with the report and, if all is well, the suite's document.
In goes a line with the digests that the store lacks. Out come those blobs.
"""

from msgspec import Struct

FIELD = "spec.suite.git"
PUSH_INSTEAD = "upload a checkout with `aosctl suite push DIR`"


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
    document_size: int = 0
