"""Turns the services' volumes into mounts, where containers share them, and otherwise into inputs."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from aos_operator.stream.text import one_line
from aos_operator.suites.files import empty_folders, read_file, read_files
from aos_operator.suites.harbor.compose.project import HOST_OF_LOGS, Project
from aos_operator.suites.harbor.compose.tables import MountTable
from aos_operator.suites.paths import SuitePath, display_path
from aos_operator.suites.task import (
    AGENT_LOG_FOLDER,
    ARTIFACTS_FOLDER,
    MAIN_SERVICE,
    SUPERVISOR_FOLDER,
    Mount,
    Upload,
    find_overlapping_harness_folder,
)

MAX_VOLUMES = 32  # for each service
_SHARED_MEMORY = "/dev/shm"  # a pod's containers share it anyway


class Storage(NamedTuple):
    mounts: tuple[Mount, ...]
    inputs: tuple[Upload, ...]


class _Use(NamedTuple):
    service: str
    target: str
    read_only: bool = False
    volume: str = ""  # empty if no other container can have it
    files: Path | None = None  # the task's own file or folder


def read_storage(project: Project) -> dict[str, Storage]:
    uses = [use for name in project.services for use in _uses(project, name)]
    for folder in (AGENT_LOG_FOLDER, ARTIFACTS_FOLDER):
        if any(use.volume == HOST_OF_LOGS + folder for use in uses):
            uses.append(_Use(MAIN_SERVICE, folder, volume=HOST_OF_LOGS + folder))
    _require_no_shared_writes(project, [use for use in uses if use.files])
    counts = Counter(use.volume for use in uses if use.volume)
    storage = {}
    for name in project.services:
        # An inner mount covers an outer one, so it comes later.
        own = sorted((use for use in uses if use.service == name), key=lambda use: use.target)
        storage[name] = Storage(
            tuple(Mount(it.volume, it.target, it.read_only) for it in own if counts[it.volume] > 1),
            tuple(upload for it in own if counts[it.volume] <= 1 for upload in _uploads(project, it)),
        )
    return storage


def _uses(project: Project, name: str) -> Iterator[_Use]:
    service, field = project.services[name], f"services.{name}.volumes"
    mounts = [
        *service.volumes,
        *(MountTable.model_construct(target=it.partition(":")[0]) for it in service.tmpfs),
    ]
    if len(mounts) > MAX_VOLUMES:
        raise project.error(field, f"has {len(mounts)} entries and the limit is {MAX_VOLUMES}; mount folders")
    for target, mount in {posixpath.normpath("/" + it.target.lstrip("/")): it for it in mounts}.items():
        is_harbors = name == MAIN_SERVICE and posixpath.normpath(mount.source) == HOST_OF_LOGS + target
        if is_harbors or (target == _SHARED_MEMORY and mount.source in ("", _SHARED_MEMORY)):
            continue
        folder = find_overlapping_harness_folder(PurePosixPath(target))
        if folder and (name == MAIN_SERVICE or folder == SUPERVISOR_FOLDER):
            problem = (
                f"mounts {one_line(target, 100)}, which overlaps the harness's {folder}; choose another path"
            )
            raise project.error(field, problem)
        yield _with_source(project, _Use(name, target, mount.read_only), mount, field)


def _with_source(project: Project, use: _Use, mount: MountTable, field: str) -> _Use:
    if mount.type != "bind":
        volume = project.file.volumes.get(mount.source)
        if volume and (volume.external or volume.driver_opts.get("type", "tmpfs") != "tmpfs"):
            problem = (
                "is storage of the host's; remove external and driver_opts, and put its files in an image"
            )
            raise project.error(f"volumes.{mount.source}", problem)
        return use._replace(volume=mount.source)
    if (source := posixpath.normpath(mount.source)).startswith(HOST_OF_LOGS):
        if source.removeprefix(HOST_OF_LOGS) not in (AGENT_LOG_FOLDER, ARTIFACTS_FOLDER):
            problem = f"shares {one_line(source.removeprefix(HOST_OF_LOGS), 100)} of main's logs"
            raise project.error(field, f"{problem}; use all of ${{HOST_ARTIFACTS_PATH}}, or a named volume")
        return use._replace(volume=source)
    path = project.path(mount.source, field)
    if _is_empty(SuitePath(path, project.reader.root)):
        return use._replace(volume=f"./{path.relative_to(project.reader.folder)}")
    return use._replace(files=path)


def _is_empty(path: SuitePath) -> bool:
    """Docker makes a folder that is missing. Git cannot hold an empty one, so authors add a hidden file."""
    return not path.exists or (path.entries.keys() <= {".gitkeep"} and Path(path).is_dir())


def _require_no_shared_writes(project: Project, binds: Sequence[_Use]) -> None:
    """Each container gets a copy of a bind, so it would not see what another writes there."""
    for writer in (it for it in binds if not it.read_only):
        for other in (it for it in binds if it.service != writer.service):
            assert writer.files
            assert other.files
            if writer.files.is_relative_to(other.files) or other.files.is_relative_to(writer.files):
                raise project.error(
                    f"services.{writer.service}.volumes",
                    f"may write to {display_path(writer.files, project.reader.root)}, which {other.service} "
                    "mounts too; add :ro, or use a named volume",
                )


def _uploads(project: Project, use: _Use) -> Iterator[Upload]:
    """An upload without files makes its folder, as a mount would."""
    root, contents = project.reader.root, project.reader.contents
    if use.files is None:
        yield Upload(use.target)
    elif use.files.is_dir():
        yield Upload(use.target, read_files(use.files, root, contents))
        yield from (Upload(f"{use.target}/{it}") for it in empty_folders(use.files, root))
    else:
        folder, name = posixpath.split(use.target)
        yield Upload(folder, (read_file(use.files, root, contents, name),))
