"""Describes errors in a user's input, each with the field that is wrong and how to fix it."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aos_operator.errors import AosError
from aos_operator.stream.text import one_line

MAX_PROBLEMS_SHOWN = 20
_NEARBY_LINES = 5


class Problem(NamedTuple):
    """One error. `field` is a path such as spec.machine.cpu, or a file or a line, or empty."""

    field: str
    message: str
    reason: str = "InvalidSpec"  # the reason of the run's Failed condition
    location: str = ""  # such as "run.yaml:12", if the input came from a file

    def __str__(self) -> str:
        text = one_line(f"{self.field}: {self.message}" if self.field else self.message)
        return f"{one_line(self.location)}: {text}" if self.location else text


class InvalidInputError(AosError, ValueError):
    """A run file, a suite or another input is invalid. `problems` lists every error that was found."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems
        self.lines = [str(problem) for problem in problems[:MAX_PROBLEMS_SHOWN]]
        if len(problems) > MAX_PROBLEMS_SHOWN:
            self.lines.append(f"and {len(problems) - MAX_PROBLEMS_SHOWN} more")
        super().__init__("; ".join(self.lines))


def invisible_character_hint(text: str, line: int | None = None) -> str:
    """Return a clause to append to a message if `text` holds a no-break space or the like, else "".

    Such characters come with text that was copied from a web page, and no editor shows them.
    Pass a single value, or pass a whole file and the line (from 1) at which its parser failed. A parser
    often fails a little after the cause, so the nearby lines are searched too.
    """
    lines = list(enumerate(text.split("\n"), start=1))
    if line is not None:
        nearby = lines[max(0, line - 1 - _NEARBY_LINES) : line + _NEARBY_LINES]
        lines = sorted(nearby, key=lambda numbered: abs(numbered[0] - line))
    for number, content in lines:
        if not content.isascii() and (character := next(filter(_is_invisible, content), None)):
            name = unicodedata.name(character, "control character").lower()
            subject = "it" if line is None else f"line {number}"
            fix = "replace it with an ordinary space" if character.isspace() else "delete it"
            return f"; {subject} holds a {name} (U+{ord(character):04X}), which editors do not show: {fix}"
    return ""


def syntax_error_hint(text: str, line: int | None) -> str:
    """Return advice to append to a parser's error if copying and pasting caused it, else ""."""
    if line is not None and any(it.startswith("```") for it in text.split("\n")[line - 1 : line]):
        return "; remove the ``` lines, which belong to Markdown"
    return invisible_character_hint(text, line)


def _is_invisible(character: str) -> bool:
    # The Unicode categories of spaces, line and paragraph separators, formatting marks and controls.
    return not character.isascii() and unicodedata.category(character) in ("Zs", "Zl", "Zp", "Cf", "Cc")


def did_you_mean(written: str, known: Iterable[str]) -> str:
    """Return a clause to append to a message about an unknown name, or "" if there is no advice to give.

    The clause names an invisible character in `written`, or else the most similar known name.
    """
    if hint := invisible_character_hint(written):
        return hint
    by_folded = {name.casefold(): name for name in known}
    folded = (
        unicodedata.normalize("NFKC", written).strip().casefold()
    )  # NFKC maps full-width letters to ASCII
    close = difflib.get_close_matches(folded, by_folded, n=1)
    return f"; did you mean {by_folded[close[0]]!r}?" if close else ""
