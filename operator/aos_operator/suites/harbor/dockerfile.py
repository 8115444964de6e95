"""The user that a Dockerfile's image runs as."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

_USER_LINE = re.compile(r"^[ \t]*USER\s", re.IGNORECASE | re.MULTILINE)
_HEREDOC = re.compile(r"""(?:^|\s)[0-9]*<<-?\s*["']?([A-Za-z_][\w.-]*)""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}$]*))?\})")
_LONGEST_VALUE = 256  # a longer one is no user's name, and values that double would grow without end


@dataclass
class _Stage:
    user: str = ""
    variables: dict[str, str] = field(default_factory=dict)


def final_user(dockerfile: str) -> str:
    """Empty if the last stage sets none. A variable that the file does not define is left as written."""
    if not _USER_LINE.search(dockerfile):
        return ""
    stage = preamble = _Stage()
    named: dict[str, _Stage] = {}
    for instruction, argument in _instructions(dockerfile):
        if instruction == "FROM":
            words = [it for it in _expanded(argument, preamble).lower().split() if not it.startswith("--")]
            base = named.get(words[0] if words else "", _Stage())
            stage = _Stage(base.user, dict(base.variables))
            if words[1:2] == ["as"]:
                named[words[-1]] = stage
        elif instruction == "USER":
            stage.user = _expanded(argument, stage).replace('"', "").replace("'", "")
        elif instruction in ("ARG", "ENV"):
            for name, value in _assignments(instruction, argument):
                if value is not None:
                    stage.variables[name] = _expanded(value, stage)[:_LONGEST_VALUE]
                elif name in preamble.variables:
                    stage.variables.setdefault(name, preamble.variables[name])
    return stage.user


def _instructions(dockerfile: str) -> Iterator[tuple[str, str]]:
    lines = dockerfile.split("\n")
    last_seen = {line.strip(): number for number, line in enumerate(lines)}
    parts: list[str] = []
    awaited: list[str] = []  # the words that end the here-documents we are in
    for number, line in enumerate(map(str.strip, lines)):
        if awaited:
            awaited = awaited[1:] if line == awaited[0] else awaited
        elif line and not line.startswith("#"):
            parts.append(line.removesuffix("\\"))
            if not line.endswith("\\"):
                instruction, *argument = " ".join(parts).split(maxsplit=1) or [""]
                parts = []
                yield instruction.upper(), "".join(argument)
                ends = _HEREDOC.findall("".join(argument))
                awaited = [end for end in ends if last_seen.get(end, 0) > number]


def _assignments(instruction: str, argument: str) -> list[tuple[str, str | None]]:
    try:
        words = shlex.split(argument)
    except ValueError:
        return []
    if instruction == "ENV" and words and "=" not in words[0]:
        return [(words[0], " ".join(words[1:]))]
    return [(name, value if sign else None) for name, sign, value in (it.partition("=") for it in words)]


def _expanded(text: str, stage: _Stage) -> str:
    return _VARIABLE.sub(lambda it: stage.variables.get(it[1] or it[2]) or it[3] or it[0], text)
