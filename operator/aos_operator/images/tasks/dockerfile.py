"""A Dockerfile as a list of instructions, read only as far as is needed to choose its bases."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from aos_operator.errors import ClusterError

SIZE_LIMIT = 2**20
EMPTY_IMAGE = "scratch"

_DIRECTIVE = re.compile(r"#\s*(syntax|escape|check)\s*=\s*(.+?)\s*", re.IGNORECASE)
_FLAGS = re.compile(r"(?:--\S+\s+)*")
# Split as a shell would, so that << within quotes opens nothing.
_WORD = re.compile(
    r"""(?:<<-? +(?=["']?[A-Za-z_][\w.-]*["']?(?:\s|$))|\\.|"(?:\\.|[^"\\])*"|'[^']*'|[^\s\\"'])+"""
)
_OPENER = re.compile(r"""\d*<<(-?) *(["']?)([^<"'\s]+)\2""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")


class Heredoc(NamedTuple):
    opener: str  # as written, such as <<-'EOF'
    name: str
    body: str

    @property
    def closed(self) -> str:
        return f"{self.body}{self.name}\n"


@dataclass(frozen=True)
class Instruction:
    line: int
    keyword: str
    flags: tuple[str, ...]
    rest: str
    heredocs: tuple[Heredoc, ...] = ()

    def __str__(self) -> str:
        head = " ".join([self.keyword, *self.flags, self.rest])
        return head + "\n" + "".join(heredoc.closed for heredoc in self.heredocs)


@dataclass(frozen=True)
class Dockerfile:
    directives: tuple[str, ...]
    instructions: tuple[Instruction, ...]

    def __str__(self) -> str:
        return "".join([*(f"{line}\n" for line in self.directives), *map(str, self.instructions)])

    @property
    def images(self) -> list[str]:
        """What its stages start from, other than each other."""
        return list(dict.fromkeys(self._images_by_line().values()))

    @property
    def main_image(self) -> str | None:
        """The image from which the result descends. If that is the empty one, the last stage's with any."""
        roots = [root for _, root, _ in self._stages() if root != EMPTY_IMAGE]
        return roots[-1] if roots else None

    def over(self, replacements: Mapping[str, str]) -> Self:
        """With each of `images` replaced, in every stage that starts from it."""
        images = self._images_by_line()

        def rebased(it: Instruction) -> Instruction:
            if it.line not in images:
                return it
            # Without --platform: the replacement is the one image that there is.
            return replace(it, flags=(), rest=" ".join([replacements[images[it.line]], *it.rest.split()[1:]]))

        return replace(self, instructions=tuple(map(rebased, self.instructions)))

    def _images_by_line(self) -> dict[int, str]:
        return {line: root for line, root, is_direct in self._stages() if is_direct and root != EMPTY_IMAGE}

    def _stages(self) -> Iterator[tuple[int, str, bool]]:
        """Each FROM's line, the image at the root of its stage, and whether it names that image itself."""
        arguments: dict[str, str] = {}
        roots: dict[str, str] = {}
        has_begun = False
        for it in self.instructions:
            if it.keyword == "ARG" and not has_begun:
                for name, _, value in (word.partition("=") for word in _WORD.findall(it.rest)):
                    arguments[name] = _expanded(value.strip("\"'"), arguments)
            elif it.keyword == "FROM":
                has_begun = True
                written, *naming = it.rest.split()
                source = _expanded(written, arguments).strip("\"'")
                root = roots.get(source.lower(), source)
                yield it.line, root, source.lower() not in roots
                if naming:
                    roots[naming[-1].lower()] = root


def read(path: Path) -> Dockerfile:
    try:
        with path.open("rb") as file:
            content = file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise ClusterError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        if len(content) > SIZE_LIMIT:
            raise ClusterError(f"it is larger than {SIZE_LIMIT // 2**20} MiB; move its data into files")
        # Builders take any bytes, so those that are not UTF-8 are passed on as they are.
        return parse(content.decode("utf-8-sig", errors="surrogateescape"))
    except ClusterError as error:
        raise ClusterError(f"{path}: {error}.") from None


def write(dockerfile: Dockerfile, path: Path) -> Path:
    path.write_text(str(dockerfile), encoding="utf-8", errors="surrogateescape")
    return path


def parse(text: str) -> Dockerfile:
    rows = re.split(r"\r?\n", text)
    directives: list[str] = []
    escape = "\\"
    for row in rows:
        if not (directive := _DIRECTIVE.fullmatch(row)):
            break
        directives.append(row)
        escape = directive[2] if directive[1].lower() == "escape" else escape
    instructions = tuple(_instructions(enumerate(rows, start=1), escape))
    if not any(it.keyword == "FROM" for it in instructions):
        raise ClusterError("it has no FROM; add one, and save the file as UTF-8")
    return Dockerfile(tuple(directives), instructions)


def _instructions(rows: Iterator[tuple[int, str]], escape: str) -> Iterator[Instruction]:
    meant = ((number, row) for number, row in rows if row.strip() and not row.lstrip().startswith("#"))
    for number, row in meant:
        text = row
        while text.rstrip().endswith(escape):
            text = text.rstrip()[:-1] + next(meant, (0, ""))[1]
        keyword, *others = text.strip().split(maxsplit=1) or [""]
        keyword, tail = keyword.upper(), "".join(others)
        if keyword == "FROM" and not tail:
            raise ClusterError(f"line {number}: FROM names no image")
        rest = _FLAGS.sub("", tail, count=1)
        flags = tuple(tail.removesuffix(rest).split())
        words = _WORD.findall(rest) if keyword in ("RUN", "COPY", "ADD") else []
        openers = filter(None, map(_OPENER.fullmatch, words))
        yield Instruction(number, keyword, flags, rest, tuple(_heredoc(it, rows, number) for it in openers))


def _heredoc(opener: re.Match[str], rows: Iterator[tuple[int, str]], line: int) -> Heredoc:
    body: list[str] = []
    for _, written in rows:
        row = written.lstrip("\t") if opener[1] else written
        if row == opener[3]:
            return Heredoc(opener[0], opener[3], "".join(body))
        body.append(f"{row}\n")
    raise ClusterError(f"line {line}: {opener[0]} is never closed; add a line that holds only {opener[3]}")


def _expanded(text: str, arguments: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda it: arguments.get(it[1] or it[2]) or it[3] or "", text)
