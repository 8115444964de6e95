""".harborignore files, which keep files out of a task's tests and solution."""

from functools import reduce
from operator import truediv
from typing import TYPE_CHECKING

from aos_operator.suites.files import read_files, read_text
from aos_operator.suites.paths import SuitePath, UnsupportedError
from aos_operator.suites.task import File
from aos_operator.suites.task_reader import TaskReader, find_file

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".harborignore"


def read_unignored(reading: TaskReader, folder: SuitePath, entry_point: str) -> tuple[File, ...]:
    """As in git, a file's rules hold for its own folder and below, and the deepest that matches decides."""
    if not folder.exists:
        return ()
    rules: dict[str, GitIgnoreSpec] = {}

    def is_ignored(path: str) -> bool:
        *parents, name = path.removesuffix("/").split("/")
        if name == IGNORE_FILE:
            return True
        above: SuitePath | None = reduce(truediv, parents, folder)
        inner = name + "/" * path.endswith("/")
        while above:
            if IGNORE_FILE in above.entries:
                if str(above) not in rules:
                    rules[str(above)] = _rules(above / IGNORE_FILE)
                if (verdict := rules[str(above)].check_file(inner).include) is not None:
                    return verdict
            inner, above = f"{above.name}/{inner}", above.parent
        return False

    files = read_files(folder, reading.root, reading.contents, entry_point=entry_point, ignore=is_ignored)
    if not find_file(files, entry_point) and (folder / entry_point).exists and is_ignored(entry_point):
        raise UnsupportedError(f"{folder / entry_point} is left out by {IGNORE_FILE}; let it in")
    return files


def _rules(path: SuitePath) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(read_text(path, path.root).split("\n"))
    except ValueError as error:
        raise UnsupportedError(f"{path} is not in gitignore's syntax: {error}") from error
