""".harborignore files, which keep files out of a task's tests and solution."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from aos_operator.suites.files import RefusedError, read_files, read_text
from aos_operator.suites.reading import Reading, is_present, named
from aos_operator.suites.task import File

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".harborignore"


def read_unignored(reading: Reading, folder: Path, entry_point: str) -> tuple[File, ...]:
    """As in git, a file's rules hold for its own folder and below, and the deepest that matches decides."""
    inner = f"{folder.relative_to(reading.folder)}/"

    @cache
    def rules_of(prefix: str) -> "GitIgnoreSpec | None":
        return _rules(reading, reading.folder / f"{prefix}{IGNORE_FILE}")

    def is_ignored(name: str) -> bool:
        path = inner + name
        for prefix in _folders_above(path):
            if rules := rules_of(prefix):
                verdict = rules.check_file(path.removeprefix(prefix)).include
                if verdict is not None:
                    return verdict or path.endswith(f"/{IGNORE_FILE}")
        return path.endswith(f"/{IGNORE_FILE}")

    files = read_files(folder, reading.root, reading.contents, entry_point=entry_point, ignore=is_ignored)
    if not named(files, entry_point) and is_present(folder / entry_point) and is_ignored(entry_point):
        raise RefusedError(f"{reading.shown(folder / entry_point)} is left out by {IGNORE_FILE}; let it in")
    return files


def _folders_above(path: str) -> Iterator[str]:
    """Deepest first, each ending in "/"; the task's own is empty."""
    while path:
        path = path[: path.rfind("/", 0, -1) + 1]
        yield path


def _rules(reading: Reading, path: Path) -> "GitIgnoreSpec | None":
    if not is_present(path):
        return None
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(read_text(path, reading.root).split("\n"))
    except ValueError as error:
        raise RefusedError(f"{reading.shown(path)} is not in gitignore's syntax: {error}") from error
