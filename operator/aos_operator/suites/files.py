"""Reads a suite's files. `root` is the suite's own folder, resolved; nothing outside it is read."""

import hashlib
import os
import stat
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from aos_operator.suites.contents import Contents
from aos_operator.suites.task import File

GIB = 2**30
SKIPPED_NAMES = frozenset({".git", "__pycache__"})
DOCKERFILE = "Dockerfile"
MOST_TEXT_BYTES = 2**20
DEEPEST_FOLDER = 64

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LFS_POINTER_SIZES = range(120, 1024)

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


TASK_LIMIT = Limit("a task", 20_000, 4 * GIB)
SUITE_LIMIT = Limit("a suite", 500_000, 16 * GIB)
BUILD_LIMIT = Limit("a build context", 500_000, 64 * GIB)


class RefusedError(Exception):
    """This task cannot be run. The reason names the file, the field and the fix."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class _Entry(NamedTuple):
    relative: str
    path: str
    status: os.stat_result


def shown(path: Path | str, root: Path) -> str:
    """The path for a message. Messages are part of a suite's digest, so they never say where it is."""
    return encodable(os.fspath(path).removeprefix(os.fspath(root)).lstrip("/") or ".")


def encodable(name: str) -> str:
    """Bytes of a file's name that are not UTF-8 become escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read_file(source: Path, root: Path, contents: Contents, path: str, *, executable: bool = False) -> File:
    """One file, which the task will know as `path`."""
    with _reading(source, root):
        status = _plain_status(source, root)
        _require_within(TASK_LIMIT, 1, status.st_size, source, root)
        return contents.add_file(path, source, executable=executable or _is_executable(status))


def read_files(
    folder: Path, root: Path, contents: Contents, *, entry_point: str = "", ignore: Ignore | None = None
) -> tuple[File, ...]:
    """All under the folder, sorted; nothing if it is absent. `entry_point` is made executable."""
    if not os.path.lexists(folder):
        return ()
    with _reading(folder, root):
        return tuple(
            contents.add_file(name, Path(path), executable=name == entry_point or _is_executable(status))
            for name, path, status in _listing(folder, root, TASK_LIMIT, ignore, follows_links=True)
            if stat.S_ISREG(status.st_mode)
        )


def empty_folders(folder: Path, root: Path) -> list[str]:
    """What read_files cannot carry."""
    with _reading(folder, root):
        entries = _listing(folder, root, TASK_LIMIT, None, follows_links=True)
    return [it.relative for it in entries if stat.S_ISDIR(it.status.st_mode)]


def add_build_context(folder: Path, root: Path, contents: Contents) -> str:
    """The value of Environment.build. As in a build, a link is not followed, unless it is the Dockerfile."""
    digest = hashlib.sha256(read_bytes(folder / DOCKERFILE, root))
    with _reading(folder, root):
        for name, path, status in _listing(folder, root, BUILD_LIMIT, None, follows_links=False):
            if stat.S_ISLNK(status.st_mode):
                kind, content = "link", os.fspath(Path(path).readlink())
            elif stat.S_ISDIR(status.st_mode):
                kind, content = "folder", ""
            else:
                with Path(path).open("rb", buffering=0) as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
                kind = "program" if _is_executable(status) else "file"
            digest.update(os.fsencode(f"\0{name}\0{kind}\0{content}"))
    contents.build_folders.setdefault(digest.hexdigest(), folder)
    return digest.hexdigest()


def read_bytes(path: Path, root: Path, limit: int = MOST_TEXT_BYTES) -> bytes:
    with _reading(path, root):
        if _plain_status(path, root).st_size > limit:
            raise RefusedError(f"{shown(path, root)} is larger than {limit // 1024:,} KiB; shorten it")
        return path.read_bytes()


def read_head(path: Path, root: Path, size: int) -> bytes:
    with _reading(path, root):
        _plain_status(path, root)
        with path.open("rb", buffering=0) as file:
            return file.read(size)


def read_text(path: Path, root: Path, limit: int = MOST_TEXT_BYTES) -> str:
    """With no byte order mark, and with LF line ends."""
    try:
        text = read_bytes(path, root, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise RefusedError(
            f"{shown(path, root)}: line {line} is not UTF-8; save the file as UTF-8"
        ) from error
    if "\0" in text:
        raise RefusedError(f"{shown(path, root)} holds a NUL byte, as UTF-16 does; save the file as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path, root: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, root))
    except ValueError as error:
        raise RefusedError(f"{shown(path, root)} is not valid TOML: {error}") from error
    except RecursionError as error:
        raise RefusedError(f"{shown(path, root)} is nested too deeply; flatten it") from error


def require_small_task(files: Iterable[File], folder: Path, root: Path) -> None:
    sizes = [file.size for file in files]
    _require_within(TASK_LIMIT, len(sizes), sum(sizes), folder, root)


def require_inside(path: Path | str, root: Path) -> None:
    """Refuses a path that links lead out of the suite, or into .git, where credentials may be."""
    if _is_plainly_inside(os.fspath(path), os.fspath(root)):
        return
    real, home = Path(os.path.realpath(path)), Path(os.path.realpath(root))
    if not real.is_relative_to(home) or ".git" in real.relative_to(home).parts:
        raise RefusedError(
            f"{shown(path, root)} leads out of the suite's files; put a copy in its place, "
            "or give a folder that holds both"
        )
    if os.path.lexists(path) and not real.exists():
        raise RefusedError(f"{shown(path, root)} is a link to nothing; mend or remove it")


def _is_plainly_inside(path: str, root: str) -> bool:
    """Few paths hold a link, and looking for one costs far less than resolving."""
    while path.startswith(f"{root}/") and not path.endswith("/..") and not os.path.islink(path):  # noqa: PTH114
        path = path.rpartition("/")[0]
    return path == root


@contextmanager
def _reading(path: Path, root: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise RefusedError(f"{shown(error.filename or path, root)} is missing; add it") from error
    except OSError as error:
        raise RefusedError(
            f"{shown(error.filename or path, root)} cannot be read: {error.strerror}"
        ) from error


def _listing(
    folder: Path, root: Path, limit: Limit, ignore: Ignore | None, *, follows_links: bool
) -> list[_Entry]:
    """Files, empty folders and unfollowed links. Limits are applied before any large file is read."""
    require_inside(folder, root)
    entries: list[_Entry] = []
    count = size = 0
    pending: list[tuple[str, str, tuple[os.stat_result, ...]]] = [("", os.fspath(folder), (folder.stat(),))]
    while pending:
        prefix, parent, ancestors = pending.pop()
        is_empty = True
        with os.scandir(parent) as children:
            for child in children:
                name = prefix + child.name
                if child.name in SKIPPED_NAMES or (ignore and ignore(name + "/" * child.is_dir())):
                    continue
                is_empty = False
                status = _checked_status(child, root, follows_links)
                count += 1
                size += status.st_size if stat.S_ISREG(status.st_mode) else 0
                _require_within(limit, count, size, folder, root)
                if not stat.S_ISDIR(status.st_mode):
                    entries.append(_Entry(name, child.path, status))
                elif any(os.path.samestat(status, it) for it in ancestors):
                    raise RefusedError(f"{shown(child.path, root)} is a loop of links; remove the link")
                elif len(ancestors) > DEEPEST_FOLDER:
                    raise RefusedError(
                        f"{shown(folder, root)} is over {DEEPEST_FOLDER} folders deep; flatten it"
                    )
                else:
                    pending.append((f"{name}/", child.path, (*ancestors, status)))
        if is_empty and prefix:
            entries.append(_Entry(prefix, parent, ancestors[-1]))
    return sorted(entries)


def _checked_status(child: os.DirEntry[str], root: Path, follows_links: bool) -> os.stat_result:
    if follows_links:
        try:
            child.name.encode()
        except UnicodeEncodeError as error:
            raise RefusedError(f"the name of {shown(child.path, root)} is not UTF-8; rename it") from error
        if child.is_symlink():
            require_inside(child.path, root)
    status = child.stat(follow_symlinks=follows_links)
    if not (stat.S_ISDIR(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        _require_content(child.path, status, root)
    return status


def _plain_status(path: Path, root: Path) -> os.stat_result:
    require_inside(path, root)
    status = path.stat()
    _require_content(os.fspath(path), status, root)
    return status


def _require_content(path: str, status: os.stat_result, root: Path) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
        raise RefusedError(f"{shown(path, root)} is {kind}; put a plain file in its place")
    if status.st_size in _LFS_POINTER_SIZES:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise RefusedError(
                    f"{shown(path, root)} is a Git LFS pointer, not the file itself; "
                    "run `git lfs pull` in a clone, and use that folder"
                )


def _require_within(limit: Limit, files: int, size: int, path: Path, root: Path) -> None:
    if excess := limit.excess(files, size):
        raise RefusedError(f"{shown(path, root)} {excess}; move bulky data into an image")


def _is_executable(status: os.stat_result) -> bool:
    return bool(status.st_mode & stat.S_IXUSR)
