"""Writes the tar archive of an agent's artifacts, and reads it back.

The proctor writes every header itself. So an archive holds only files, folders, and links that stay inside
it, and only under the declared paths.
"""

import posixpath
import shutil
import stat
import tarfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO, NamedTuple

from aos_operator.proctor.grading.links import target_inside
from aos_operator.proctor.pristine.baseline import ancestors
from aos_operator.proctor.sandbox.files import FOLDER, SandboxFiles, chunks_of
from aos_operator.proctor.sandbox.wire import Entry

MAX_BYTES = 512 * 2**20
MAX_ENTRIES = 20_000
MAX_PATH_BYTES, MAX_DEPTH = 2048, 100
_NANOSECONDS = 10**9


class ArtifactsError(Exception):
    """The artifacts exceed a limit."""


class Root(NamedTuple):
    files: SandboxFiles  # of the container that has it
    path: str
    exclude: tuple[str, ...] = ()


class Member(NamedTuple):
    entry: Entry
    source: str  # where it is in the sandbox, which differs from its path below a root that is a link
    root: Root


def is_excluded(relative_path: str, globs: Sequence[str]) -> bool:
    """Match as `tar --exclude` does in the artifact's folder: against any trailing part of ./PATH."""
    parts = f"./{relative_path}".split("/")
    return any(
        fnmatchcase("/".join(parts[start:]), glob.rstrip("/"))
        for glob in globs
        for start in range(len(parts))
    )


async def find_members(roots: Sequence[Root], *, follows_file_links: bool) -> dict[str, Member]:
    """List the artifacts by path. Only a root is followed if it is a link."""
    members: dict[str, Member] = {}
    parents: set[str] = set()
    # A root inside another goes first, so that a link in the outer one cannot take its parent's place.
    for root in sorted(roots, key=lambda it: -len(it.path)):
        # What another container was to supply must not come from this one.
        files, others = root.files, {it.path for it in roots if it.files is not root.files} - {root.path}
        if (found := await files.resolve(root.path)) is None:
            continue
        source, entry = found
        if source != root.path and not (entry.is_folder or follows_file_links):
            continue
        parents.update(ancestors(root.path))
        waiting = [(root.path, Member(entry, source, root))]
        while waiting:
            path, member = waiting.pop()
            if not _is_storable(path, member.entry) or (path in parents and not member.entry.is_folder):
                continue
            members.setdefault(path, member)
            listing = await _list(files, member.source) if member.entry.is_folder else {}
            waiting += [
                (f"{path}/{name}", Member(it, f"{member.source}/{name}", root))
                for name, it in listing.items()
                if f"{path}/{name}" not in others
                if not is_excluded(f"{path}/{name}".removeprefix(f"{root.path}/"), root.exclude)
            ]
            if len(members) + len(waiting) > MAX_ENTRIES:
                raise ArtifactsError(f"they are more than {MAX_ENTRIES} files and folders")
    if sum(it.entry.size for it in members.values() if it.entry.is_file) > MAX_BYTES:
        raise ArtifactsError(f"they are larger than {MAX_BYTES // 2**20} MiB")
    return members


async def _list(files: SandboxFiles, folder: str) -> dict[str, Entry]:
    try:
        return await files.list(folder)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise ArtifactsError(f"{folder} cannot be listed: {error.strerror}") from error


def _is_storable(path: str, entry: Entry) -> bool:
    is_short = len(path.encode(errors="surrogateescape")) <= MAX_PATH_BYTES and path.count("/") <= MAX_DEPTH
    return is_short and (entry.is_file or entry.is_folder or entry.is_link)


async def write(members: dict[str, Member], archive: BinaryIO) -> tuple[int, list[str]]:
    """Return the number of files and links that were stored, and the links that were dropped."""
    targets = {path: it.entry.target for path, it in members.items() if it.entry.is_link}
    count, dropped = 0, []
    for path, (entry, source, root) in sorted(members.items()):
        header = tarfile.TarInfo(path.lstrip("/"))
        header.mtime, header.mode = entry.modified // _NANOSECONDS, 0o755
        if entry.is_folder:
            header.type = tarfile.DIRTYPE
        elif entry.is_file:
            header.size, header.mode = entry.size, entry.mode & 0o755 | 0o600
        elif (target := target_inside(path, root.path, targets)) is None:
            dropped.append(path)
            continue
        else:
            header.type, header.linkname = tarfile.SYMTYPE, target
        start = archive.tell()
        archive.write(header.tobuf(errors="surrogateescape"))
        end = archive.tell() + header.size + -header.size % tarfile.BLOCKSIZE
        try:
            async for chunk in root.files.chunks(source, header.size):
                archive.write(chunk)
        except OSError:
            # A process that still runs has removed the file since it was listed.
            archive.truncate(archive.seek(start))
            continue
        # Such a process may also have shortened it.
        archive.write(bytes(end - archive.tell()))
        count += not entry.is_folder
    archive.write(bytes(2 * tarfile.BLOCKSIZE))
    return count, dropped


def extract(archive_path: Path, folder: Path) -> None:
    """Extract into a local folder. Links are made last, so that nothing is written through one."""
    folder.mkdir(exist_ok=True)
    with tarfile.open(archive_path, "r:") as archive:
        for member in archive:
            path = folder / member.name
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if member.isfile() and (content := archive.extractfile(member)):
                with path.open("xb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(member.mode)
        for member in archive:
            if member.issym():
                (folder / member.name).symlink_to(member.linkname)


async def restore(archive_path: Path, files: SandboxFiles) -> None:
    """Extract into a sandbox. Everything belongs to root."""
    with tarfile.open(archive_path, "r:") as archive:
        for member in archive:
            path, modified = posixpath.join("/", member.name), int(member.mtime) * _NANOSECONDS or -1
            if member.isdir():
                await files.put(path, FOLDER)
            elif member.issym():
                await files.put(path, Entry(stat.S_IFLNK, modified=modified, target=member.linkname))
            elif content := archive.extractfile(member):
                entry = Entry(stat.S_IFREG | member.mode, modified=modified)
                await files.write(path, entry, chunks_of(content))
