"""What a sandbox was like before any agent ran, and how to find what has changed since.

A file's ctime tells, since root in a sandbox cannot set it. An overlay file system copies every folder above
a changed file, which renews those folders' ctimes too. So a walk skips each folder with an old one, and
costs nothing for the size of the image.
"""

import asyncio
import os
import posixpath
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from typing import NamedTuple, Protocol

from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.wire import Entry, Process
from aos_operator.protocol.pod_layout import HARNESS_FOLDER

MAX_FOLDERS = 200_000
# Their entries are remembered, since a walk cannot tell what was deleted from a folder.
_TOP_FOLDERS = ("/", "/usr")
_NOT_FILES = ("/proc", "/sys", "/dev", HARNESS_FOLDER)


class Tree(Protocol):
    """A sandbox's files, or a snapshot of them. Both methods raise OSError."""

    async def list(self, folder: str) -> dict[str, Entry]: ...

    def chunks(self, path: str, max_bytes: int) -> AsyncIterator[bytes]: ...


def ancestors(path: str) -> Iterator[str]:
    while (parent := posixpath.dirname(path)) != path:
        yield (path := parent)


def is_under(path: str, folders: Iterable[str]) -> bool:
    """Whether the path is one of the folders, or inside one."""
    return any(path == it or path.startswith(f"{it.rstrip('/')}/") for it in folders)


class Mounts(NamedTuple):
    ignored: frozenset[str]  # read-only, or not files at all
    volumes: tuple[str, ...]  # writable and not overlays, so they are walked in full
    parents: frozenset[str]  # the runtime may have copied these up before the container started

    @classmethod
    def parse(cls, table: bytes, workdir: str) -> "Mounts":
        """Read the text of /proc/self/mounts."""
        ignored, volumes, parents = set(_NOT_FILES), [], {workdir, *ancestors(workdir)}
        for fields in (line.split(b" ") for line in table.splitlines()):
            if len(fields) < 4:
                continue
            path = os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda it: bytes([int(it[1], 8)]), fields[1]))
            parents.update(ancestors(path))
            if fields[3].startswith(b"ro") and path != "/":
                ignored.add(path)
            elif fields[2] != b"overlay" and not is_under(path, _NOT_FILES):
                volumes.append(path)
        return cls(frozenset(ignored), tuple(volumes), frozenset(parents))


class Baseline(NamedTuple):
    created: int  # the ctime of the container: every file of the image has an earlier one
    agent_began: int  # a file with an earlier ctime is the task's or the agent's set-up's
    mounts: Mounts
    top_paths: dict[str, frozenset[str]]  # by folder
    processes: frozenset[tuple[int, int]]  # pid and start time

    @classmethod
    async def take(cls, sandbox: Sandbox, desktop_command: int | None = None) -> "Baseline":
        """The agent can type into what was started from `desktop_command` on, so that counts as its own."""
        files = sandbox.files
        _, table, made_by_runtime, processes = await asyncio.gather(
            sandbox.end_set_up(), files.mounts(), files.stat("/dev/fd"), sandbox.processes()
        )
        top = {
            it: frozenset(posixpath.join(it, name) for name in await files.list_or_empty(it))
            for it in _TOP_FOLDERS
        }
        if desktop_command is not None:
            processes = [it for it in processes if it.command < desktop_command]
        return cls(
            made_by_runtime.changed if made_by_runtime else 0,
            sandbox.trusted_until,
            Mounts.parse(table, sandbox.image_workdir),
            top,
            frozenset((it.pid, it.started) for it in processes),
        )

    def may_hold_changes(self, path: str, folder: Entry) -> bool:
        return (
            folder.changed >= self.created
            or path in self.mounts.parents
            or is_under(path, self.mounts.volumes)
        )

    def new_processes(self, processes: Iterable[Process]) -> list[Process]:
        """Return all but the task's own processes: those from before the agent, and their workers."""
        by_pid = {it.pid: it for it in processes}

        def is_own(process: Process) -> bool:
            for _ in by_pid:
                if (process.pid, process.started) in self.processes:
                    return True
                if (parent := by_pid.get(process.parent)) is None or parent.name != process.name:
                    break
                process = parent
            return False

        return [it for it in by_pid.values() if not is_own(it)]


class Folder(NamedTuple):
    path: str
    entry: Entry | None  # None for the root
    children: dict[str, Entry] | None  # by path; None if it cannot be listed, or is past MAX_FOLDERS


async def changed_folders(tree: Tree, baseline: Baseline) -> AsyncGenerator[Folder, None]:
    """Yield each folder in or below which something may have changed, parents first."""
    waiting: list[tuple[str, str, Entry | None]] = [("/", "", None)]
    found = 0
    while waiting:
        parent, name, entry = waiting.pop()
        path = posixpath.join(parent, name)
        try:
            listing = await tree.list(path)
        except OSError:
            yield Folder(path, entry, None)
            continue
        children = {}
        for name, child in listing.items():
            if (child_path := posixpath.join(path, name)) in baseline.mounts.ignored:
                continue
            children[child_path] = child
            if child.is_folder and baseline.may_hold_changes(child_path, child):
                found += 1
                waiting.append((path, name, child))
        yield Folder(path, entry, children)
        if found > MAX_FOLDERS:
            yield Folder(path, entry, None)
            return
