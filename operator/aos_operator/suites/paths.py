"""Lists the folders of a suite within limits, and makes sure that no path leads outside the suite.

Throughout, `root` is the suite's folder with its links resolved.
"""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from aos_operator.errors import AosError

GIB = 2**30
SKIPPED_NAMES = frozenset({".git", "__pycache__"})
MAX_FOLDER_DEPTH = 64

# Tells whether to skip a path, given relative to the folder being listed. A folder's path ends in "/".
Ignore = Callable[[str], bool]


class UnsupportedError(AosError):
    """A task, a workload or a suite cannot be run. The reason names the file, the field and the fix."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class SuitePath:
    """A path that caches the listings of its folders, and prints relative to the suite.

    A reader tests for about thirty names per task. With pathlib each test is a system call, which would be
    most of the time needed to read a large suite.
    """

    __slots__ = ("_listings", "_text", "name", "parent", "root")

    def __init__(self, path: Path | str, root: Path, parent: "SuitePath | None" = None) -> None:
        self._text, self.root, self.parent = os.fspath(path), root, parent
        self.name = self._text.rpartition("/")[2]
        self._listings: dict[str, dict[str, bool]] = parent._listings if parent else {}

    def __truediv__(self, name: str) -> "SuitePath":
        """Append one path component."""
        return SuitePath(f"{self._text}/{name}", self.root, self)

    def __fspath__(self) -> str:
        return self._text

    def __str__(self) -> str:
        return display_path(self._text, self.root)

    @property
    def exists(self) -> bool:
        """A broken link counts as existing, so that reading it reports what is wrong."""
        return self.name in self.parent.entries if self.parent else os.path.lexists(self._text)

    @property
    def may_lead_out(self) -> bool:
        """Whether the path is a link, or has no parent that was checked already."""
        return self.parent is None or self.parent.entries.get(self.name, False)

    @property
    def entries(self) -> dict[str, bool]:
        """Map the name of each child to whether it is a link. A file or a missing folder has no children."""
        if self._text not in self._listings:
            self._listings[self._text] = self._scan() if self.exists else {}
        return self._listings[self._text]

    def _scan(self) -> dict[str, bool]:
        require_inside(self, self.root)
        try:
            with os.scandir(self._text) as listing:
                return {entry.name: entry.is_symlink() for entry in listing}
        except NotADirectoryError:
            return {}
        except OSError as error:
            raise unreadable_error(error, self, self.root) from error


AnyPath = Path | SuitePath | str


def display_path(path: AnyPath, root: Path) -> str:
    """Return the path relative to the suite, for a message.

    Messages are part of the suite's digest, so they must not depend on where the suite is.
    """
    return escape_non_utf8(os.fspath(path).removeprefix(os.fspath(root)).lstrip("/") or ".")


def escape_non_utf8(name: str) -> str:
    """Replace the bytes of a file name that are not valid UTF-8 with backslash escapes."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def unreadable_error(error: OSError, path: AnyPath, root: Path) -> UnsupportedError:
    name = display_path(error.filename or path, root)
    if isinstance(error, FileNotFoundError):
        return UnsupportedError(f"{name} is missing; add it")
    return UnsupportedError(f"{name} cannot be read: {error.strerror}")


def require_inside(path: AnyPath, root: Path) -> None:
    """Reject a path whose links lead out of the suite, or into .git, which may contain credentials."""
    if isinstance(path, SuitePath) and not path.may_lead_out:
        return
    if _is_inside_without_links(os.fspath(path), os.fspath(root)):
        return
    real, real_root = Path(os.path.realpath(path)), Path(os.path.realpath(root))
    if not real.is_relative_to(real_root) or ".git" in real.relative_to(real_root).parts:
        raise UnsupportedError(
            f"{display_path(path, root)} leads out of the suite's files; put a copy in its place, "
            "or give a folder that holds both"
        )
    if os.path.lexists(path) and not os.path.exists(path):  # noqa: PTH110
        raise UnsupportedError(f"{display_path(path, root)} is a link to nothing; mend or remove it")


def _is_inside_without_links(path: str, root: str) -> bool:
    """Whether the path is under the root with no link on the way, which is much cheaper than resolving it."""
    while path.startswith(f"{root}/") and not path.endswith("/..") and not os.path.islink(path):  # noqa: PTH114
        path = path.rpartition("/")[0]
    return path == root


class Limit(NamedTuple):
    """The maximum size of a task, a suite or a build context. `files` also limits the number of folders."""

    subject: str
    files: int
    size: int

    def excess(self, files: int, size: int, *, folders: int = 0) -> str:
        """Describe the limit that is exceeded, or return "" if none is."""
        if files > self.files:
            return f"holds more than {self.files:,} files, the limit for {self.subject}"
        if folders > self.files:
            return f"holds more than {self.files:,} folders, the limit for {self.subject}"
        if size > self.size:
            return f"holds more than {self.size // GIB} GiB, the limit for {self.subject}"
        return ""

    def require(self, files: int, size: int, path: AnyPath, root: Path, *, folders: int = 0) -> None:
        if excess := self.excess(files, size, folders=folders):
            raise UnsupportedError(
                f"{display_path(path, root)} {excess}; move bulky data into a ready-made image"
            )


TASK_LIMIT = Limit("a task", 20_000, 4 * GIB)
SUITE_LIMIT = Limit("a suite", 500_000, 16 * GIB)
BUILD_LIMIT = Limit("a build context", 500_000, 64 * GIB)


class Entry(NamedTuple):
    """An item found by `list_folder`. `relative` is its path within the listed folder."""

    relative: str
    path: str
    status: os.stat_result


def list_folder(
    folder: AnyPath, root: Path, limit: Limit, ignore: Ignore | None, *, follow_links: bool
) -> list[Entry]:
    """List a folder recursively without reading any file, so that the limit is enforced first.

    Returns the files, the empty folders and any links that are not followed, sorted by path. Raises
    OSError as well as UnsupportedError.
    """
    require_inside(folder, root)
    entries: list[Entry] = []
    files = folders = size = 0
    pending: list[tuple[str, str, tuple[os.stat_result, ...]]]
    pending = [("", os.fspath(folder), (os.stat(folder),))]  # noqa: PTH116
    while pending:
        prefix, parent, ancestors = pending.pop()
        before = files + folders
        with os.scandir(parent) as children:
            for child in children:
                name = prefix + child.name
                if child.name in SKIPPED_NAMES or (ignore and ignore(name + "/" * child.is_dir())):
                    continue
                status = (
                    _stat_following_links(child, root) if follow_links else child.stat(follow_symlinks=False)
                )
                if stat.S_ISDIR(status.st_mode):
                    folders += 1
                    _require_no_loop(child.path, status, ancestors, root)
                    pending.append((f"{name}/", child.path, (*ancestors, status)))
                else:
                    files, size = files + 1, size + status.st_size
                    entries.append(Entry(name, child.path, status))
                limit.require(files, size, folder, root, folders=folders)
        if prefix and files + folders == before:
            entries.append(Entry(prefix, parent, ancestors[-1]))
    return sorted(entries)


def _stat_following_links(child: os.DirEntry[str], root: Path) -> os.stat_result:
    try:
        child.name.encode()
    except UnicodeEncodeError as error:
        raise UnsupportedError(
            f"the name of {display_path(child.path, root)} is not UTF-8; rename it"
        ) from error
    if child.is_symlink():
        require_inside(child.path, root)
    return child.stat()


def _require_no_loop(
    path: str, status: os.stat_result, ancestors: tuple[os.stat_result, ...], root: Path
) -> None:
    if any(os.path.samestat(status, it) for it in ancestors):
        raise UnsupportedError(f"{display_path(path, root)} closes a loop of links; remove the link")
    if len(ancestors) > MAX_FOLDER_DEPTH:
        raise UnsupportedError(
            f"{display_path(path, root)[:100]}... is over {MAX_FOLDER_DEPTH} folders deep; flatten it"
        )
