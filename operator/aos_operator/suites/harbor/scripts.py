"""Reads the scripts of a Harbor task's solution and tests, to search them for what they rely on."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aos_operator.api.units import MIB
from aos_operator.suites.suite import SuiteContents
from aos_operator.suites.task import SOLUTION_FOLDER, SOLUTION_SCRIPT, File

MAX_SCRIPT_BYTES = MIB
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py")
# No script that a person wrote has a longer line, and the limit keeps every search fast.
_MAX_LINE_LENGTH = 1000
_HEREDOC = re.compile(r"""(?<!<)<<-? *\\?["']?([A-Za-z_]\w*)""")
_COPIES_INPUT = re.compile(r"\b(cat|tee)\b")
_IN_SOLUTION = re.compile(rf"(?<![\w./}})~]){SOLUTION_FOLDER}(?![\w.-]|/{re.escape(SOLUTION_SCRIPT)}\b)")


class Script(NamedTuple):
    name: str  # as a message shows it, such as tests/test.sh
    text: str

    def code_lines(self) -> Iterator[tuple[int, str]]:
        """Yield numbered lines, without comments and the here-documents that are only copied somewhere."""
        terminator = None
        for number, written in enumerate(self.text.split("\n"), start=1):
            line = written.strip()[:_MAX_LINE_LENGTH]
            if terminator:
                terminator = None if line == terminator else terminator
            elif not line.startswith("#"):
                yield number, line.partition(" # ")[0]
                if "<<" in line and (opener := _HEREDOC.search(line)) and _COPIES_INPUT.search(line):
                    terminator = opener[1]


def names_solution_folder(scripts: Sequence[Script]) -> bool:
    """Whether a script gives the absolute path of the solution's folder, or of another file in it."""
    lines = (line for it in scripts if SOLUTION_FOLDER in it.text for line in it.text.split("\n"))
    return any(_IN_SOLUTION.search(line) for line in lines if not line.lstrip().startswith("#"))


def read_scripts(contents: SuiteContents, folder: str, files: Sequence[File]) -> list[Script]:
    """Read the shell and Python scripts among the files."""
    scripts = []
    for file in files:
        if file.path.endswith(_SCRIPT_SUFFIXES):
            with contents.open(file.digest) as content:
                text = content.read(min(file.size, MAX_SCRIPT_BYTES)).decode(errors="replace")
            scripts.append(Script(f"{folder}/{file.path}", text))
    return scripts
