"""Reads a Harbor task's collect hooks and artifacts, which gather its outputs after the agent has ended."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from aos_operator.suites.harbor.config import MAIN_SERVICE, ArtifactTable, CollectTable
from aos_operator.suites.paths import UnsupportedError
from aos_operator.suites.task import ARTIFACTS_FOLDER, Artifact, Hook, find_overlapping_harness_folder


def collect_hooks(tables: Sequence[CollectTable], field: str, user: str | None) -> list[Hook]:
    for index, table in enumerate(tables):
        _require_main_service(table.service, f"{field}[{index}]")
    return [Hook(table.command, table.timeout_sec, table.user or user) for table in tables]


def artifacts(tables: Sequence[ArtifactTable], field: str, workdir: str | None) -> list[Artifact]:
    return [_build_artifact(table, f"{field}[{index}]", workdir) for index, table in enumerate(tables)]


def with_artifacts_folder(declared: Sequence[Artifact]) -> tuple[Artifact, ...]:
    """Add /logs/artifacts, which is always stored, unless the task lists it itself to exclude some files."""
    is_declared = any(artifact.source == ARTIFACTS_FOLDER for artifact in declared)
    return tuple(dict.fromkeys(declared if is_declared else [Artifact(ARTIFACTS_FOLDER), *declared]))


def _build_artifact(table: ArtifactTable, field: str, workdir: str | None) -> Artifact:
    _require_main_service(table.service, field)
    source = PurePosixPath("/" + table.source.lstrip("/") if table.source.startswith("/") else table.source)
    destination = PurePosixPath(table.destination)
    if ".." in source.parts or "\n" in table.source:
        raise UnsupportedError(f"{field} has '..' or a line break in its source; write the path plainly")
    if table.destination and (destination.is_absolute() or ".." in destination.parts or not destination.name):
        raise UnsupportedError(f"{field}.destination must be a relative path without '..'")
    if str(destination) == "manifest.json":
        raise UnsupportedError(f"{field}.destination is manifest.json, which Harbor reserves; choose another")
    full_path = PurePosixPath(workdir or "") / source
    if folder := find_overlapping_harness_folder(full_path):
        raise UnsupportedError(
            f"{field} is {full_path}, which overlaps the harness's {folder}; name only the task's outputs"
        )
    return Artifact(str(source), tuple(table.exclude), str(destination) if table.destination else "")


def _require_main_service(service: str, field: str) -> None:
    if service.strip() != MAIN_SERVICE:
        raise UnsupportedError(
            f"{field}.service names the sidecar {service!r}, and a task gets one container"
        )
