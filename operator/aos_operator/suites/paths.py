"""Paths that stay inside a suite. `root` is the suite's own folder, resolved."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from aos_operator.errors import AosError


class UnsupportedError(AosError):
    """This task cannot be run. The reason names the file, the field and the fix."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class SuitePath:
    """A path whose folders are each listed once. A reader asks after some thirty names a task, and with
    pathlib and a system call for each, that was most of the time that a large suite took."""

    __slots__ = ("_listings", "_text", "name", "parent", "root")

    def __init__(self, path: Path | str, root: Path, parent: "SuitePath | None" = None) -> None:
        self._text, self.root, self.parent = os.fspath(path), root, parent
        self.name = self._text.rpartition("/")[2]
        self._listings: dict[str, dict[str, bool]] = parent._listings if parent else {}

    def __truediv__(self, name: str) -> "SuitePath":
        """`name` is one part of a path."""
        return SuitePath(f"{self._text}/{name}", self.root, self)

    def __fspath__(self) -> str:
        return self._text

    def __str__(self) -> str:
        return display_path(self._text, self.root)

    @property
    def exists(self) -> bool:
        """A link to nothing exists, so that reading it says what is wrong."""
        return self.name in self.parent.entries if self.parent else os.path.lexists(self._text)

    @property
    def may_lead_out(self) -> bool:
        return self.parent is None or self.parent.entries.get(self.name, False)

    @property
    def entries(self) -> dict[str, bool]:
        """Whether each is a link, by name. A file has none, and nor has what does not exist."""
        if self._text not in self._listings:
            self._listings[self._text] = self._listed() if self.exists else {}
        return self._listings[self._text]

    def _listed(self) -> dict[str, bool]:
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
    """The path for a message. Messages are part of a suite's digest, so they never say where it is."""
    return escape_non_utf8(os.fspath(path).removeprefix(os.fspath(root)).lstrip("/") or ".")


def escape_non_utf8(name: str) -> str:
    """Bytes of a file's name that are not UTF-8 become escapes."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def unreadable_error(error: OSError, path: AnyPath, root: Path) -> UnsupportedError:
    name = display_path(error.filename or path, root)
    if isinstance(error, FileNotFoundError):
        return UnsupportedError(f"{name} is missing; add it")
    return UnsupportedError(f"{name} cannot be read: {error.strerror}")


def require_inside(path: AnyPath, root: Path) -> None:
    """Refuses a path that links lead out of the suite, or into .git, where credentials may be."""
    if isinstance(path, SuitePath) and not path.may_lead_out:
        return
    if _is_plainly_inside(os.fspath(path), os.fspath(root)):
        return
    real, home = Path(os.path.realpath(path)), Path(os.path.realpath(root))
    if not real.is_relative_to(home) or ".git" in real.relative_to(home).parts:
        raise UnsupportedError(
            f"{display_path(path, root)} leads out of the suite's files; put a copy in its place, "
            "or give a folder that holds both"
        )
    if os.path.lexists(path) and not os.path.exists(path):  # noqa: PTH110
        raise UnsupportedError(f"{display_path(path, root)} is a link to nothing; mend or remove it")


def _is_plainly_inside(path: str, root: str) -> bool:
    """Few paths hold a link, and looking for one costs far less than resolving."""
    while path.startswith(f"{root}/") and not path.endswith("/..") and not os.path.islink(path):  # noqa: PTH114
        path = path.rpartition("/")[0]
    return path == root


GIB = 2**30
SKIPPED_NAMES = frozenset({".git", "__pycache__"})
MAX_FOLDER_DEPTH = 64

# Whether to leave out a path, which is relative to the folder being read. A folder's ends in "/".
Ignore = Callable[[str], bool]


class Limit(NamedTuple):
    of: str
    files: int
    size: int

    def excess(self, files: int, size: int, *, folders: int = 0) -> str:
        """Empty if that much is allowed."""
        if files > self.files:
            return f"holds more than {self.files:,} files, the limit for {self.of}"
        if folders > self.files:
            return f"holds more than {self.files:,} folders, the limit for {self.of}"
        if size > self.size:
            return f"holds more than {self.size // GIB} GiB, the limit for {self.of}"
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
    relative: str
    path: str
    status: os.stat_result


def listing(
    folder: AnyPath, root: Path, limit: Limit, ignore: Ignore | None, *, follows_links: bool
) -> list[Entry]:
    """Files, empty folders and links that are not followed, sorted. Raises OSError too."""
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
                status = _followed(child, root) if follows_links else child.stat(follow_symlinks=False)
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


def _followed(child: os.DirEntry[str], root: Path) -> os.stat_result:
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
    path: str, status: os.stat_result, above: tuple[os.stat_result, ...], root: Path
) -> None:
    if any(os.path.samestat(status, it) for it in above):
        raise UnsupportedError(f"{display_path(path, root)} closes a loop of links; remove the link")
    if len(above) > MAX_FOLDER_DEPTH:
        raise UnsupportedError(
            f"{display_path(path, root)[:100]}... is over {MAX_FOLDER_DEPTH} folders deep; flatten it"
        )
