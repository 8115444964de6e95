"""Reads a task's instruction and validates its scripts, for the Harbor and AOS-Bench readers."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aos_operator.suites.files import read_head, read_text
from aos_operator.suites.paths import SuitePath, UnsupportedError
from aos_operator.suites.suite import SuiteContents
from aos_operator.suites.task import File

INSTRUCTION_FILE = "instruction.md"
_SCRIPT_HEAD_BYTES = 64 * 1024
_COMMENT = re.compile(r"#.*|<!--.*-->")


@dataclass(frozen=True)
class TaskReader:
    """The state of reading one task's or workload's folder, including the notes collected for the user."""

    folder: SuitePath
    contents: SuiteContents
    notes: list[str] = field(default_factory=list)

    @property
    def root(self) -> Path:
        return self.folder.root

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def instruction(self, folder: SuitePath) -> str:
        """Read the instruction.md in `folder`."""
        path = folder / INSTRUCTION_FILE
        if not (text := without_canary(read_text(path, self.root))):
            raise UnsupportedError(f"{path} is empty; write what the agent is to do")
        return text + "\n"

    def has_shebang(self, script: SuitePath) -> bool:
        """Whether the script starts with #!. The script is validated too."""
        return self.validate_script(script).startswith(b"#!")

    def validate_script(self, script: SuitePath) -> bytes:
        """Reject a script that a shell would misread, which would look like the agent's failure.

        Returns the start of the script.
        """
        head = read_head(script, self.root, _SCRIPT_HEAD_BYTES)
        if problem := script_problem(head):
            raise UnsupportedError(f"{script} {problem}")
        return head


def find_file(files: Sequence[File], path: str) -> File | None:
    return next((file for file in files if file.path == path), None)


def without_canary(text: str) -> str:
    """Remove the leading canary comments with which benchmarks mark their tasks for training-data filters."""
    lines = text.split("\n")
    for index, line in enumerate(map(str.strip, lines)):
        if line and not ("canary" in line.lower() and _COMMENT.fullmatch(line)):
            return "\n".join(lines[index:]).rstrip()
    return ""


def inline_script_problem(script: str) -> str:
    """Return why a shell cannot run a script that is written in a run's spec, or "" if it can."""
    if "\0" in script:
        return "holds a NUL character, which a shell cannot read; save it as UTF-8, not UTF-16"
    return script_problem(script.encode(errors="replace"))


def script_problem(head: bytes) -> str:
    """Explain why a shell would misread a script that starts with these bytes, or return ""."""
    if head.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return (
            "starts with a byte order mark, which a shell takes for a command; save it as UTF-8 with no BOM"
        )
    # A few CRLFs after the first line are allowed, because they may be data in a here-document.
    if head.partition(b"\n")[0].endswith(b"\r") or 2 * head.count(b"\r\n") > head.count(b"\n"):
        return (
            "has Windows (CRLF) line ends, which a shell takes as part of each command; "
            "convert it to LF with dos2unix, and check git's core.autocrlf"
        )
    return ""
