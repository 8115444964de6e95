"""Parses a Dockerfile far enough to find its base images and its user, and to write it out again.

The Harbor reader needs the user, and `aosctl suite build` replaces the base images.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

_EMPTY_IMAGE = "scratch"
# No user or image has a longer name. Without a limit, variables that double each other fill the memory.
_MAX_VALUE_LENGTH = 512

_DIRECTIVE = re.compile(r"#\s*(syntax|escape|check)\s*=\s*(.+)", re.IGNORECASE)
_FLAGS = re.compile(r"(?:--\S+\s+)*")
# Splits as a shell would, so that << inside quotes opens no here-document.
_WORD = re.compile(
    r"""(?:<<-? +(?=["']?[A-Za-z_][\w.-]*["']?(?:\s|$))|\\.|"(?:\\.|[^"\\])*"|'[^']*'|[^\s\\"'])+"""
)
_OPENER = re.compile(r"""\d*<<(-?) *(["']?)([^<"'\s]+)\2""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]{0,512}))?\})")
_USER_LINE = re.compile(r"^[ \t]*USER\s", re.IGNORECASE | re.MULTILINE)


class Heredoc(NamedTuple):
    opener: str  # as written, such as <<-'EOF'
    name: str
    body: str

    @property
    def terminated_body(self) -> str:
        return f"{self.body}{self.name}\n"


@dataclass(frozen=True)
class Instruction:
    line: int
    keyword: str
    flags: tuple[str, ...]
    arguments: str
    heredocs: tuple[Heredoc, ...] = ()

    def __str__(self) -> str:
        head = " ".join([self.keyword, *self.flags, self.arguments])
        return head + "\n" + "".join(heredoc.terminated_body for heredoc in self.heredocs)


@dataclass
class _Stage:
    line: int = 0  # of its FROM
    image: str = ""  # the image that it descends from, directly or through earlier stages
    is_direct: bool = False  # whether its FROM names that image, rather than an earlier stage
    user: str = ""
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Dockerfile:
    directives: tuple[str, ...]
    instructions: tuple[Instruction, ...]
    problems: tuple[str, ...] = ()  # reasons why it cannot be built, each with its fix

    def __str__(self) -> str:
        return "".join([*(f"{line}\n" for line in self.directives), *map(str, self.instructions)])

    @property
    def base_images(self) -> list[str]:
        """The images that FROM lines name. Earlier stages and `scratch` do not count."""
        return list(dict.fromkeys(self._base_images_by_line().values()))

    @property
    def main_image(self) -> str | None:
        """The base image of the last stage that does not descend from `scratch`."""
        images = [stage.image for stage in _stages(self.instructions) if stage.image != _EMPTY_IMAGE]
        return images[-1] if images else None

    def with_base_images(self, replacements: Mapping[str, str]) -> Self:
        """Return a copy in which each of `base_images` is replaced."""
        images = self._base_images_by_line()

        def rebase(it: Instruction) -> Instruction:
            if it.line not in images:
                return it
            # --platform is dropped, because the replacement exists for one platform only.
            words = [replacements[images[it.line]], *it.arguments.split()[1:]]
            return replace(it, flags=(), arguments=" ".join(words))

        return replace(self, instructions=tuple(map(rebase, self.instructions)))

    def with_arguments(self, values: Mapping[str, str]) -> Self:
        """Return a copy that builds as this one would with --build-arg."""

        def assigned(word: str) -> str:
            name = word.partition("=")[0]
            return f"{name}={shlex.quote(values[name])}" if name in values else word

        def with_values(it: Instruction) -> Instruction:
            return replace(it, arguments=_WORD.sub(lambda word: assigned(word[0]), it.arguments))

        instructions = (with_values(it) if it.keyword == "ARG" else it for it in self.instructions)
        return replace(self, instructions=tuple(instructions))

    def up_to_stage(self, target: str) -> Self | None:
        """Return a copy that builds as this one would with --target, or None if it has no such stage."""
        starts = [index for index, it in enumerate(self.instructions) if it.keyword == "FROM"]
        for start, end in zip(starts, [*starts[1:], None], strict=False):
            if self.instructions[start].arguments.lower().split()[1:] == ["as", target.lower()]:
                return replace(self, instructions=self.instructions[:end])
        return None

    def _base_images_by_line(self) -> dict[int, str]:
        stages = _stages(self.instructions)
        return {it.line: it.image for it in stages if it.is_direct and it.image != _EMPTY_IMAGE}


def final_user(text: str) -> str:
    """Return the USER of a Dockerfile's last stage, or "" if it has none.

    A variable that the file does not define is left as written, since the base image may define it.
    """
    if not _USER_LINE.search(text):  # Most files have no USER, and some are large.
        return ""
    stages = _stages(parse(text).instructions, keep_undefined=True)
    return stages[-1].user if stages else ""


def parse(text: str) -> Dockerfile:
    """Parse any text. Errors go into `problems`, because a task with a prebuilt image is never built."""
    lines = re.split(r"\r?\n", text)
    directives: list[str] = []
    escape = "\\"
    for line in lines:
        if not (directive := _DIRECTIVE.fullmatch(line)):
            break
        directives.append(line)
        escape = directive[2].rstrip() if directive[1].lower() == "escape" else escape
    parser = _Parser(lines, escape)
    instructions = tuple(parser.instructions())
    if not any(it.keyword == "FROM" for it in instructions):
        parser.problems.append("it has no FROM; add one, and save the file as UTF-8")
    return Dockerfile(tuple(directives), instructions, tuple(parser.problems))


class _Parser:
    def __init__(self, lines: Sequence[str], escape: str) -> None:
        self.problems: list[str] = []
        self._escape = escape
        self._lines = enumerate(lines, start=1)
        self._line_number = 0  # of the last line consumed
        # Where each text last occurs. These tell whether a here-document is closed without a scan.
        self._last_exact = {line: number for number, line in enumerate(lines, start=1)}
        self._last_untabbed = {line.lstrip("\t"): number for number, line in enumerate(lines, start=1)}

    def instructions(self) -> Iterator[Instruction]:
        while line := self._next_code_line():
            number, parts = self._line_number, []
            while line.rstrip().endswith(self._escape):
                parts.append(line.rstrip()[:-1])
                line = self._next_code_line()
            keyword, *others = "".join([*parts, line]).strip().split(maxsplit=1) or [""]
            keyword, tail = keyword.upper(), "".join(others)
            if keyword == "FROM" and not tail:
                self.problems.append(f"line {number}: FROM names no image")
            arguments = _FLAGS.sub("", tail, count=1)
            flags = tuple(tail.removesuffix(arguments).split())
            words = _WORD.findall(arguments) if keyword in ("RUN", "COPY", "ADD") else []
            heredocs = [self._heredoc(it, number) for it in map(_OPENER.fullmatch, words) if it]
            yield Instruction(number, keyword, flags, arguments, tuple(filter(None, heredocs)))

    def _next_code_line(self) -> str:
        """Skip blank lines and comments. Return "" at the end of the file."""
        for number, line in self._lines:
            self._line_number = number
            if line.strip() and not line.lstrip().startswith("#"):
                return line
        return ""

    def _heredoc(self, opener: re.Match[str], instruction_line: int) -> Heredoc | None:
        strips_tabs, name = bool(opener[1]), opener[3]
        if (self._last_untabbed if strips_tabs else self._last_exact).get(name, 0) <= self._line_number:
            self.problems.append(
                f"line {instruction_line}: {opener[0]} is never closed; add a line that holds only {name}"
            )
            return None
        body: list[str] = []
        for number, written in self._lines:
            self._line_number = number
            line = written.lstrip("\t") if strips_tabs else written
            if line == name:
                break
            body.append(f"{line}\n")
        return Heredoc(opener[0], name, "".join(body))


def _stages(instructions: Sequence[Instruction], *, keep_undefined: bool = False) -> list[_Stage]:
    """Follow FROM, USER, ARG and ENV. An undefined variable expands to "", unless `keep_undefined`."""

    def expand(text: str, scope: _Stage) -> str:
        def value(match: re.Match[str]) -> str:
            undefined = match[0] if keep_undefined else ""
            return scope.variables.get(match[1] or match[2]) or match[3] or undefined

        return _VARIABLE.sub(value, text)

    stage = preamble = _Stage()  # The preamble holds the ARGs before the first FROM.
    stages: list[_Stage] = []
    by_name: dict[str, _Stage] = {}
    for it in instructions:
        if it.keyword == "FROM":
            written, *alias = it.arguments.split() or [""]
            source = expand(written, preamble).strip("\"'")
            if parent := by_name.get(source.lower()):
                stage = _Stage(it.line, parent.image, False, parent.user, dict(parent.variables))
            else:
                stage = _Stage(it.line, source, True)
            stages.append(stage)
            if alias:
                by_name[alias[-1].lower()] = stage
        elif it.keyword == "USER":
            stage.user = expand(it.arguments, stage).replace('"', "").replace("'", "")
        elif it.keyword in ("ARG", "ENV"):
            for name, text in _assignments(it):
                if text is not None:
                    stage.variables[name] = expand(text, stage)[:_MAX_VALUE_LENGTH]
                elif name in preamble.variables:
                    stage.variables.setdefault(name, preamble.variables[name])
    return stages


def _assignments(instruction: Instruction) -> list[tuple[str, str | None]]:
    """Return the names and values of an ARG or ENV. An ARG without a default has the value None."""
    try:
        words = shlex.split(instruction.arguments)
    except ValueError:
        return []
    if instruction.keyword == "ENV" and words and "=" not in words[0]:
        return [(words[0], " ".join(words[1:]))]
    return [(name, value if sign else None) for name, sign, value in (it.partition("=") for it in words)]
