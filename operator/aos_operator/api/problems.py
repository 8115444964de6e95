"""What is wrong with a user's input, each with its field and its fix."""

import difflib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aos_operator.stream.text import one_line

MOST_SHOWN = 20


class Problem(NamedTuple):
    field: str
    message: str
    reason: str = "InvalidSpec"  # the reason of the run's Failed condition

    def __str__(self) -> str:
        return one_line(f"{self.field}: {self.message}" if self.field else self.message)


class InvalidInputError(ValueError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems
        self.lines = [str(problem) for problem in problems[:MOST_SHOWN]]
        if len(problems) > MOST_SHOWN:
            self.lines.append(f"and {len(problems) - MOST_SHOWN} more")
        super().__init__("; ".join(self.lines))


def suggestion(written: str, known: Iterable[str]) -> str:
    """'; did you mean ...?' if something known is close to what was written."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(written.strip().casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[close[0]]!r}?" if close else ""
