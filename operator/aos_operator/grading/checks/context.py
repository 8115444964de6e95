"""Gives a check access to the agent's outputs and the task's references, and defines its errors.

The type of an error says who caused it, which decides whether it counts against the agent.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol

from aos_operator.grading.scorecard import CheckInputs, ProbeRun
from aos_operator.stream.text import decode_text

MIB = 2**20
MAX_TEXT_BYTES = 4 * MIB


class OutputError(Exception):
    """The agent's output is missing or malformed. The check scores 0."""


class ExcusedError(Exception):
    """The task or the judge is broken. There is no reward, and that does not count against the agent."""


class UngradableError(Exception):
    """The check has no score. The agent's output may be the cause, so the agent is not excused."""


class ContentError(Exception):
    """A file is malformed. The message has no subject, such as "is empty".

    `CheckedFile.attribute_errors` adds the file's name, and makes it an OutputError or an ExcusedError.
    """


class CheckOutcome(NamedTuple):
    score: float
    message: str


class CheckedFile(NamedTuple):
    """An output or a reference. `error_type` is what to raise if the file is missing or malformed."""

    name: str
    path: Path
    error_type: type[OutputError | ExcusedError]

    @contextmanager
    def attribute_errors(self) -> Iterator[None]:
        """Re-raise a ContentError or an OSError as this file's `error_type`."""
        try:
            yield
        except ContentError as error:
            raise self.error_type(f"{self.name} {error}") from error
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
            reason = "is missing" if is_missing else f"cannot be read: {error.strerror}"
            raise self.error_type(f"{self.name} {reason}") from error

    def content(self, limit: int) -> bytes:
        with self.attribute_errors(), self.path.open("rb") as file:
            if len(content := file.read(limit + 1)) > limit:
                raise ContentError(f"is larger than {limit // MIB} MiB")
        return content

    def text(self) -> str:
        with self.attribute_errors():
            return decode_content(self.content(MAX_TEXT_BYTES))


class Judge(Protocol):
    """A vision model that answers questions made of texts and PNG images. JudgeClient implements it."""

    name: str

    def answer(self, question: Sequence[str | bytes], control: Sequence[str | bytes]) -> str: ...


class CheckContext(NamedTuple):
    inputs: CheckInputs
    probe: ProbeRun | None = None
    judge: Judge | None = None

    def output(self, path: str) -> CheckedFile:
        in_sandbox = PurePosixPath("/", self.inputs.workdir, path)
        return CheckedFile(path, Path(self.inputs.outputs, *in_sandbox.parts[1:]), OutputError)

    def reference(self, name: str) -> CheckedFile:
        return CheckedFile(f"the reference {name}", Path(self.inputs.references, name), ExcusedError)


def decode_content(content: bytes) -> str:
    try:
        return decode_text(content)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ContentError(f"is not UTF-8 on line {line}; save it as UTF-8") from error


def normalize_text(text: str) -> str:
    """Remove the differences that readers cannot see: line endings, Unicode form and outer whitespace."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n")).strip()


def quote(text: str) -> str:
    """Quote the start of a text for a message. Invisible characters appear as escapes."""
    return repr(text if len(text) <= 60 else text[:59] + "…")
