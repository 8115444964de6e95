"""Fills in Compose's variables, and reads its files of variables.

A variable that the task does not define belongs to the run. So results are in the form of
suites/variables.py, where such a variable remains as ${NAME} or ${NAME:-default}.
"""

import re
from collections import ChainMap
from collections.abc import Mapping

from aos_operator.stream.text import one_line
from aos_operator.suites.variables import escape_references, expand_value

MAX_CHARACTERS = 4 * 2**20  # of all that is read and filled in; variables can double each other
_MAX_NESTING = 10

_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_SUBSTITUTION = re.compile(rf"\$(?:(?P<dollar>\$)|(?P<name>{_NAME})|(?P<brace>\{{))")
_EXPRESSION = re.compile(rf"({_NAME})(?:(:?)([-+?])(.*))?", re.DOTALL)
_BRACE = re.compile("[{}]")

_BLANK_LINES = re.compile(r"(?:\s++|#.*+)*+")
_ASSIGNMENT = re.compile(
    r"""(?:export[ \t]+)?(?P<name>[\w.\[\]-]+)[ \t]*+(?:[=:][ \t]*+(?:
        '(?P<single>(?:\\'|[^'])*+)' | "(?P<double>(?:\\[\s\S]|[^"\\])*+)" | (?!["'])(?P<bare>.*+)
    ))?[ \t]*+(?:\#.*+)?$""",
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "$": "$$"}


class Interpolator:
    """Serves one Compose file and its files of variables, which share a limit."""

    def __init__(self) -> None:
        self._characters_left = MAX_CHARACTERS

    def fill(self, text: str, known: Mapping[str, str], depth: int = 0) -> str:
        """Raises ValueError, with words that follow the name of the field."""
        self._spend(text)
        parts: list[str] = []
        literal: list[str] = []
        position = 0
        while match := _SUBSTITUTION.search(text, position):
            literal += [text[position : match.start()], match["dollar"] or ""]
            expression, position = match["name"], match.end()
            if match["brace"]:
                end = _closing_brace(text, position)
                expression, position = text[position:end], end + 1
            if expression is not None:
                parts += [escape_references("".join(literal)), self._substitute(expression, known, depth)]
                self._spend(parts[-1])
                literal = []
        return "".join([*parts, escape_references("".join([*literal, text[position:]]))])

    def parse_env_file(self, text: str, known: Mapping[str, str]) -> dict[str, str]:
        """Raises ValueError, with words that follow the name of the file."""
        values: dict[str, str] = {}
        scope, position = ChainMap(dict(known), values), 0
        while (blank := _BLANK_LINES.match(text, position)) and (position := blank.end()) < len(text):
            try:
                if not (match := _ASSIGNMENT.match(text, position)):
                    raise ValueError("must be NAME=value, with any quotes closed")
                self._spend(match[0])
                values[match["name"]], position = self._assigned_value(match, scope), match.end()
            except ValueError as error:
                line = text.count("\n", 0, position) + 1
                raise ValueError(f"line {line} {error}") from None
        return values

    def _spend(self, text: str) -> None:
        self._characters_left -= len(text)
        if self._characters_left < 0:
            raise ValueError(
                f"takes the variables beyond {MAX_CHARACTERS // 2**20} MiB; put long texts in files"
            )

    def _substitute(self, expression: str, known: Mapping[str, str], depth: int) -> str:
        if depth > _MAX_NESTING or not (match := _EXPRESSION.fullmatch(expression)):
            shown = one_line(expression, 40)
            raise ValueError(f"has ${{{shown}}}, which Compose cannot fill in; write $$ for a dollar sign")
        name, colon, operator, argument = match.groups()
        is_set = bool(known.get(name)) if colon else name in known
        if operator == "+":
            return self.fill(argument, known, depth + 1) if is_set else ""
        if is_set:
            return known[name]
        if operator != "-":
            return f"${{{name}}}"
        default = self.fill(argument, known, depth + 1)
        # A reference cannot hold another, nor a closing brace.
        plain = expand_value(default, {})
        return default if name in known or "}" in plain else f"${{{name}:-{plain}}}"

    def _assigned_value(self, match: re.Match[str], known: Mapping[str, str]) -> str:
        if match["single"] is not None:
            return escape_references(match["single"].replace("\\'", "'"))
        if match["double"] is not None:
            return self.fill(re.sub(r"\\(.)", lambda it: _ESCAPES.get(it[1], it[0]), match["double"]), known)
        if match["bare"] is not None:
            return self.fill(match["bare"].partition(" #")[0].rstrip(), known)
        return inherited_value(match["name"], known)


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise ValueError("has a ${ that is never closed; write $$ for a dollar sign")


def inherited_value(name: str, known: Mapping[str, str]) -> str:
    """Return the value of a variable that is listed without one."""
    return known.get(name, f"${{{name}:-}}" if re.fullmatch(_NAME, name) else "")
