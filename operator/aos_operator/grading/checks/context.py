"""What a check may read, and whose fault it is when that cannot be read."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from aos_operator.grading.scorecard import CheckInputs, ProbeRun
from aos_operator.stream.text import decode_text

if TYPE_CHECKING:
    from aos_operator.grading.checks.judge_client import JudgeClient

MIB = 2**20
MAX_TEXT_BYTES = 4 * MIB


class OutputError(Exception):
    """The agent's fault. The check scores 0."""


class ExcusedError(Exception):
    """The fault of the task or of the judge. There is no reward, and the agent is excused."""


class UngradableError(Exception):
    """There is no reward, but the agent's output may be the cause, so the agent is not excused."""


class ContentError(Exception):
    """In words that follow a file's name. `CheckedFile.blamed` makes it an OutputError or a CheckError."""


class CheckOutcome(NamedTuple):
    score: float
    message: str


class CheckedFile(NamedTuple):
    name: str
    path: Path
    fault: type[OutputError | ExcusedError]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except ContentError as error:
            raise self.fault(f"{self.name} {error}") from error
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
            words = "is missing" if is_missing else f"cannot be read: {error.strerror}"
            raise self.fault(f"{self.name} {words}") from error

    def content(self, limit: int) -> bytes:
        with self.blamed(), self.path.open("rb") as file:
            if len(content := file.read(limit + 1)) > limit:
                raise ContentError(f"is larger than {limit // MIB} MiB")
        return content

    def text(self) -> str:
        with self.blamed():
            return decode_content(self.content(MAX_TEXT_BYTES))


class CheckContext(NamedTuple):
    evidence: CheckInputs
    probe: ProbeRun | None = None
    judge: "JudgeClient | None" = None

    def output(self, path: str) -> CheckedFile:
        in_sandbox = PurePosixPath("/", self.evidence.workdir, path)
        return CheckedFile(path, Path(self.evidence.outputs, *in_sandbox.parts[1:]), OutputError)

    def reference(self, name: str) -> CheckedFile:
        return CheckedFile(f"the reference {name}", Path(self.evidence.references, name), ExcusedError)


def decode_content(content: bytes) -> str:
    try:
        return decode_text(content)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ContentError(f"is not UTF-8 on line {line}; save it as UTF-8") from error


def normalize_text(text: str) -> str:
    """Without what no reader can see: how lines end, how accents are composed, space at either end."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n")).strip()


def quote(text: str) -> str:
    """Quote the start of a text for a message. Invisible characters appear as escapes."""
    return repr(text if len(text) <= 60 else text[:59] + "…")
