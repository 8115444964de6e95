"""Writes a commit's files, within limits. Nothing is written through a link, or twice."""

import os
import stat
from pathlib import Path, PurePosixPath
from typing import NoReturn

from dulwich.object_store import DiskObjectStore
from dulwich.objects import S_ISGITLINK, Commit, Tree

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.units import bytes_text
from aos_operator.controller.git.messages import FIELD, PUSH_INSTEAD, Order
from aos_operator.stream.text import one_line


def check_out(objects: DiskObjectStore, commit: Commit, folder: Path, order: Order) -> None:
    """All of it, since tasks may share modules that lie above the suite's own folder."""
    folder.mkdir(parents=True)
    pending, count, size = [(PurePosixPath(), commit.tree)], 0, 0
    while pending:
        parent, tree_id = pending.pop()
        tree = objects[tree_id]
        assert isinstance(tree, Tree)
        for raw_name, mode, content_id in tree.iteritems():
            name = os.fsdecode(raw_name)
            path = parent / name
            if name in ("", ".", "..") or "/" in name:
                _refuse(f"holds a file called {one_line(name, 80)!r}, as no sound repository does")
            if S_ISGITLINK(mode):
                if path.is_relative_to(order.path) or PurePosixPath(order.path).is_relative_to(path):
                    _refuse(
                        f"{one_line(str(path), 200)} is a submodule, which is not fetched; {PUSH_INSTEAD}"
                    )
                continue
            content = b"" if stat.S_ISDIR(mode) else objects.get_raw(content_id)[1]
            count, size = count + 1, size + len(content)
            if count > order.max_files or size > order.max_bytes:
                most = bytes_text(order.max_bytes)
                limits = f"git.maxFiles of {order.max_files:,} or git.maxSize of {most}"
                _refuse(f"holds more than the chart's {limits}; raise it, or {PUSH_INSTEAD}", "GitTooLarge")
            try:
                _write(folder / path, mode, content)
            except (OSError, ValueError) as error:
                why = error.strerror if isinstance(error, OSError) else error
                _refuse(f"{one_line(str(path), 200)} cannot be written: {why}")
            if stat.S_ISDIR(mode):
                pending.append((path, content_id))


def _write(path: Path, mode: int, content: bytes) -> None:
    if stat.S_ISDIR(mode):
        path.mkdir()
    elif stat.S_ISLNK(mode):
        path.symlink_to(os.fsdecode(content))
    else:
        with path.open("xb") as file:
            file.write(content)
        path.chmod(0o755 if mode & stat.S_IXUSR else 0o644)


def _refuse(message: str, reason: str = "InvalidSuite") -> NoReturn:
    raise InvalidInputError([Problem(FIELD, message, reason)])
