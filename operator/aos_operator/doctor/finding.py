"""The result of one of `aosctl doctor`'s checks."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    OK = "ok"
    UNKNOWN = "unknown"  # the check could not be made
    WARNING = "warning"  # some runs or commands would fail
    BLOCKS = "blocks"  # no run can work


@dataclass(frozen=True)
class Finding:
    check: str  # the check's name, which appears in JSON output
    level: Level
    message: str
    fix: str = ""
