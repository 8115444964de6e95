"""Reads the files of a suite for the format readers, within size limits.

Throughout, `root` is the suite's folder with its links resolved, and nothing outside it is read. A file
that cannot be used raises UnsupportedError.
"""

import hashlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomli  # it is compiled, and more than twice as fast as tomllib

from aos_operator.api.problems import syntax_error_hint
from aos_operator.suites.paths import (
    BUILD_LIMIT,
    TASK_LIMIT,
    AnyPath,
    Entry,
    Ignore,
    UnsupportedError,
    display_path,
    list_folder,
    require_inside,
    unreadable_error,
)
from aos_operator.suites.suite import BuildFolder, SuiteContents
from aos_operator.suites.task import File

DOCKERFILE = "Dockerfile"
MAX_TEXT_BYTES = 2**20
_MAX_DOCKERFILE_BYTES = 16 * 2**20  # some Dockerfiles embed their data in here-documents

_CHUNK_BYTES = 2**20
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LFS_POINTER_SIZES = range(120, 1024)


class LfsPointerError(UnsupportedError):
    """The file is a Git LFS pointer, so its real content was never downloaded."""


def read_file(
    source: AnyPath, root: Path, contents: SuiteContents, path: str, *, executable: bool = False
) -> File:
    """Add one file to `contents`. `path` is the name that it will have in the task."""
    try:
        entry = _stat_entry(source, root)._replace(relative=path)
        TASK_LIMIT.require(1, entry.status.st_size, source, root)
        return _add_entry(entry, root, contents, executable)
    except OSError as error:
        raise unreadable_error(error, source, root) from error


def read_files(
    folder: AnyPath,
    root: Path,
    contents: SuiteContents,
    *,
    entry_point: str = "",
    ignore: Ignore | None = None,
) -> tuple[File, ...]:
    """Add every file under the folder to `contents`, and return them sorted by path.

    A missing folder has no files. The file named `entry_point` is marked executable.
    """
    if not os.path.lexists(folder):
        return ()
    try:
        return tuple(
            _add_entry(entry, root, contents, entry.relative == entry_point)
            for entry in list_folder(folder, root, TASK_LIMIT, ignore, follow_links=True)
            if not stat.S_ISDIR(entry.status.st_mode)
        )
    except OSError as error:
        raise unreadable_error(error, folder, root) from error


def empty_folders(folder: AnyPath, root: Path) -> list[str]:
    """List the empty folders, which `read_files` cannot represent."""
    try:
        entries = list_folder(folder, root, TASK_LIMIT, None, follow_links=True)
    except OSError as error:
        raise unreadable_error(error, folder, root) from error
    return [it.relative for it in entries if stat.S_ISDIR(it.status.st_mode)]


def add_build_context(
    build: BuildFolder, root: Path, contents: SuiteContents, *, allow_lfs_pointers: bool = False
) -> str:
    """Register a build in `contents`, and return its digest for Environment.build.

    As in an image build, links are not followed, except for the Dockerfile itself.
    """
    folder, digest = build.path, hashlib.sha256(build.dockerfile.encode(errors="surrogateescape"))
    try:
        for entry in list_folder(folder, root, BUILD_LIMIT, None, follow_links=False):
            if entry.relative == DOCKERFILE and stat.S_ISLNK(entry.status.st_mode):
                entry = _stat_entry(entry.path, root)._replace(relative=DOCKERFILE)
            digest.update(
                os.fsencode(f"{entry.relative}\0{_describe_for_digest(entry, root, allow_lfs_pointers)}\0")
            )
    except OSError as error:
        raise unreadable_error(error, folder, root) from error
    contents.build_folders.setdefault(digest.hexdigest(), build)
    return digest.hexdigest()


def read_head(path: AnyPath, root: Path, size: int) -> bytes:
    """Return up to `size` bytes from the start of the file."""
    try:
        return _read_entry(_stat_entry(path, root), root, size)
    except OSError as error:
        raise unreadable_error(error, path, root) from error


def read_bytes(path: AnyPath, root: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    if len(content := read_head(path, root, limit + 1)) > limit:
        raise UnsupportedError(f"{display_path(path, root)} is larger than {limit // 1024:,} KiB; shorten it")
    return content


def read_text(path: AnyPath, root: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Return a UTF-8 file's text, without a byte order mark and with LF line endings."""
    try:
        text = read_bytes(path, root, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnsupportedError(
            f"{display_path(path, root)}: line {line} is not UTF-8; save it as UTF-8"
        ) from error
    if "\0" in text:
        raise UnsupportedError(
            f"{display_path(path, root)} holds a NUL byte, as UTF-16 does; save it as UTF-8"
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_dockerfile_text(path: AnyPath, root: Path) -> str:
    return read_bytes(path, root, _MAX_DOCKERFILE_BYTES).decode("utf-8-sig", errors="replace")


def read_toml(path: AnyPath, root: Path) -> dict[str, Any]:
    text = read_text(path, root)
    try:
        return tomli.loads(text)
    except ValueError as error:
        hint = syntax_error_hint(text, getattr(error, "lineno", None))
        raise UnsupportedError(f"{display_path(path, root)} is not valid TOML: {error}{hint}") from error
    except RecursionError as error:
        raise UnsupportedError(f"{display_path(path, root)} is nested too deeply; flatten it") from error


def require_small_task(files: Iterable[File], folder: AnyPath, root: Path) -> None:
    sizes = [file.size for file in files]
    TASK_LIMIT.require(len(sizes), sum(sizes), folder, root)


def _stat_entry(path: AnyPath, root: Path) -> Entry:
    require_inside(path, root)
    return Entry("", os.fspath(path), os.stat(path))  # noqa: PTH116


def _add_entry(entry: Entry, root: Path, contents: SuiteContents, executable: bool) -> File:
    _require_regular_file(entry, root)
    if entry.status.st_size in _LFS_POINTER_SIZES:
        _read_entry(entry, root, len(_LFS_POINTER))  # raises LfsPointerError for a pointer
    return contents.add_file(entry.relative, Path(entry.path), executable=executable or _is_executable(entry))


def _describe_for_digest(entry: Entry, root: Path, allow_lfs_pointers: bool) -> str:
    """Describe everything about the entry that can affect a build."""
    if stat.S_ISLNK(entry.status.st_mode):
        return f"link {Path(entry.path).readlink()}"
    if stat.S_ISDIR(entry.status.st_mode):
        return "folder"
    if entry.status.st_size <= _CHUNK_BYTES:
        digest = hashlib.sha256(_read_entry(entry, root, _CHUNK_BYTES, allow_lfs_pointers=allow_lfs_pointers))
    else:
        with Path(entry.path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    return f"{'program' if _is_executable(entry) else 'file'} {digest.hexdigest()}"


def _read_entry(entry: Entry, root: Path, size: int, *, allow_lfs_pointers: bool = False) -> bytes:
    _require_regular_file(entry, root)
    content, wanted = b"", min(size, entry.status.st_size)
    # For a small file, creating a file object takes longer than the read itself.
    descriptor = os.open(entry.path, os.O_RDONLY)
    try:
        while len(content) < wanted and (chunk := os.read(descriptor, wanted - len(content))):
            content += chunk
    finally:
        os.close(descriptor)
    if (
        content.startswith(_LFS_POINTER)
        and entry.status.st_size in _LFS_POINTER_SIZES
        and not allow_lfs_pointers
    ):
        raise LfsPointerError(
            f"{display_path(entry.path, root)} is a Git LFS pointer, not the file itself; "
            "run `git lfs pull` in a clone, and use that folder"
        )
    return content


def _require_regular_file(entry: Entry, root: Path) -> None:
    if not stat.S_ISREG(entry.status.st_mode):
        kind = "a folder" if stat.S_ISDIR(entry.status.st_mode) else "a pipe, socket or device"
        raise UnsupportedError(f"{display_path(entry.path, root)} is {kind}; put a plain file in its place")


def _is_executable(entry: Entry) -> bool:
    return bool(entry.status.st_mode & stat.S_IXUSR)
