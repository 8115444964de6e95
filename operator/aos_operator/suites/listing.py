"""Lists a folder of a suite, within limits, before anything large in it is read."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from aos_operator.suites.paths import AnyPath, RefusedError, require_inside, shown

GIB = 2**30
SKIPPED_NAMES = frozenset({".git", "__pycache__"})
DEEPEST_FOLDER = 64

# Whether to leave out a path, which is relative to the folder being read. A folder's ends in "/".
Ignore = Callable[[str], bool]


class Limit(NamedTuple):
    of: str
    files: int
    size: int

    def excess(self, files: int, size: int) -> str:
        """Empty if that much is allowed."""
        if files > self.files:
            return f"holds more than {self.files:,} files, the limit for {self.of}"
        if size > self.size:
            return f"holds more than {self.size // GIB} GiB, the limit for {self.of}"
        return ""

    def require(self, files: int, size: int, path: AnyPath, root: Path) -> None:
        if excess := self.excess(files, size):
            raise RefusedError(f"{shown(path, root)} {excess}; move bulky data into a ready-made image")


TASK_LIMIT = Limit("a task", 20_000, 4 * GIB)
SUITE_LIMIT = Limit("a suite", 500_000, 16 * GIB)
BUILD_LIMIT = Limit("a build context", 500_000, 64 * GIB)


class Entry(NamedTuple):
    relative: str
    path: str
    status: os.stat_result


def listing(
    folder: AnyPath, root: Path, limit: Limit, ignore: Ignore | None, *, follows_links: bool
) -> list[Entry]:
    """Files, empty folders and links that are not followed, sorted. Raises OSError too."""
    require_inside(folder, root)
    entries: list[Entry] = []
    count = size = 0
    pending: list[tuple[str, str, tuple[os.stat_result, ...]]]
    pending = [("", os.fspath(folder), (os.stat(folder),))]  # noqa: PTH116
    while pending:
        prefix, parent, ancestors = pending.pop()
        before = count
        with os.scandir(parent) as children:
            for child in children:
                name = prefix + child.name
                if child.name in SKIPPED_NAMES or (ignore and ignore(name + "/" * child.is_dir())):
                    continue
                status = _followed(child, root) if follows_links else child.stat(follow_symlinks=False)
                count += 1
                if stat.S_ISDIR(status.st_mode):
                    _require_no_loop(child.path, status, ancestors, root)
                    pending.append((f"{name}/", child.path, (*ancestors, status)))
                else:
                    size += status.st_size
                    entries.append(Entry(name, child.path, status))
                limit.require(count, size, folder, root)
        if prefix and count == before:
            entries.append(Entry(prefix, parent, ancestors[-1]))
    return sorted(entries)


def _followed(child: os.DirEntry[str], root: Path) -> os.stat_result:
    try:
        child.name.encode()
    except UnicodeEncodeError as error:
        raise RefusedError(f"the name of {shown(child.path, root)} is not UTF-8; rename it") from error
    if child.is_symlink():
        require_inside(child.path, root)
    return child.stat()


def _require_no_loop(
    path: str, status: os.stat_result, above: tuple[os.stat_result, ...], root: Path
) -> None:
    if any(os.path.samestat(status, it) for it in above):
        raise RefusedError(f"{shown(path, root)} closes a loop of links; remove the link")
    if len(above) > DEEPEST_FOLDER:
        raise RefusedError(f"{shown(path, root)[:100]}... is over {DEEPEST_FOLDER} folders deep; flatten it")
