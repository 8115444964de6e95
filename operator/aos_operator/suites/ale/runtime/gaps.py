"""What the image lacks. Most graders catch every error and return 0, which would blame the agent for it."""

import logging
import re
import traceback
from collections.abc import Iterator

from .session import Session

_NOT_FOUND = 127
_FAILED_IMPORT = re.compile(
    r'File "([^"\n]+)", line \d+.*\n(?: {4}.*\n)*ModuleNotFoundError: No module named \'([\w.]+)\'.*\s*\Z'
)


def library_gap(name: str | None) -> str:
    return f"the image lacks the Python library {name}; install it there"


class Gaps(logging.Handler):
    """Only the grader's own needs count. An import that fails in the agent's code is the agent's fault."""

    def __init__(self, session: Session, grader_folders: tuple[str, ...]) -> None:
        super().__init__()
        self._session = session
        self._folders = tuple(f"{it}/" for it in grader_folders)
        self._logged: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        for error in (record.msg, *(record.args or ()), *(record.exc_info or ())):
            if isinstance(error, ModuleNotFoundError) and self.is_graders(error):
                self._logged.append(library_gap(error.name))

    def is_graders(self, error: BaseException) -> bool:
        files = [it.filename for it in traceback.extract_tb(error.__traceback__)]
        return bool(files) and self._is_graders_file(files[-1])

    def found(self) -> Iterator[str]:
        yield from self._logged
        for script, code, stderr in self._session.failures:
            if (library := _FAILED_IMPORT.search(stderr)) and self._is_graders_file(library[1]):
                yield library_gap(library[2])
            program = re.search(rf"{re.escape(script)}: line \d+: (\S+): command not found", stderr)
            if program and code == _NOT_FOUND:
                yield f"the image lacks the program {program[1]}; install it there"

    def _is_graders_file(self, path: str) -> bool:
        return path in {"<stdin>", "<string>", *self._session.written} or path.startswith(self._folders)
