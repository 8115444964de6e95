"""Applies .harborignore files, which exclude files from a task's tests and solution."""

from itertools import accumulate
from operator import truediv
from typing import TYPE_CHECKING

from aos_operator.suites.files import read_files, read_text
from aos_operator.suites.paths import SuitePath, UnsupportedError
from aos_operator.suites.task import File
from aos_operator.suites.task_reader import TaskReader, find_file

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".harborignore"


def read_unignored(reader: TaskReader, folder: SuitePath, entry_point: str) -> tuple[File, ...]:
    """Read the folder's files, except for those that are ignored.

    As in Git, an ignore file applies to its own folder and everything below, and the deepest match wins.
    As in Harbor, one above `folder` has no effect.
    """
    if not folder.exists:
        return ()
    rules: dict[str, GitIgnoreSpec] = {}

    def is_ignored(path: str) -> bool:
        *parents, name = path.removesuffix("/").split("/")
        if name == IGNORE_FILE:
            return True
        relative = name + "/" * path.endswith("/")
        for ancestor in reversed(list(accumulate(parents, truediv, initial=folder))):
            if IGNORE_FILE in ancestor.entries:
                if str(ancestor) not in rules:
                    rules[str(ancestor)] = _read_rules(ancestor / IGNORE_FILE)
                if (matched := rules[str(ancestor)].check_file(relative).include) is not None:
                    return matched
            relative = f"{ancestor.name}/{relative}"
        return False

    files = read_files(folder, reader.root, reader.contents, entry_point=entry_point, ignore=is_ignored)
    if not find_file(files, entry_point) and (folder / entry_point).exists and is_ignored(entry_point):
        raise UnsupportedError(f"{folder / entry_point} is left out by {IGNORE_FILE}; let it in")
    return files


def _read_rules(path: SuitePath) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(read_text(path, path.root).split("\n"))
    except ValueError as error:
        raise UnsupportedError(f"{path} is not in gitignore's syntax: {error}") from error
