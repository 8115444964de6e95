"""Reads a Harbor task's collect hooks and artifacts, which gather its outputs after the agent has ended."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from aos_operator.api.problems import did_you_mean
from aos_operator.stream.text import one_line
from aos_operator.suites.harbor.config import ArtifactTable, CollectTable
from aos_operator.suites.harbor.environment import Container
from aos_operator.suites.paths import UnsupportedError
from aos_operator.suites.task import (
    ARTIFACTS_FOLDER,
    MAIN_SERVICE,
    Artifact,
    Hook,
    find_overlapping_harness_folder,
)


def collect_hooks(tables: Sequence[CollectTable], field: str, sandbox: Container) -> list[Hook]:
    hooks = []
    for index, table in enumerate(tables):
        service = _service_name(table.service, f"{field}[{index}]", sandbox)
        user = table.user or (None if service else sandbox.user)
        hooks.append(Hook(table.command, table.timeout_sec, user, service=service))
    return hooks


def artifacts(tables: Sequence[ArtifactTable], field: str, sandbox: Container) -> list[Artifact]:
    return [_build_artifact(table, f"{field}[{index}]", sandbox) for index, table in enumerate(tables)]


def with_artifacts_folder(declared: Sequence[Artifact]) -> tuple[Artifact, ...]:
    """Add /logs/artifacts, which is always stored, unless the task lists it itself to exclude some files."""
    is_declared = any(it.source == ARTIFACTS_FOLDER and not it.service for it in declared)
    return tuple(dict.fromkeys(declared if is_declared else [Artifact(ARTIFACTS_FOLDER), *declared]))


def _build_artifact(table: ArtifactTable, field: str, sandbox: Container) -> Artifact:
    service = _service_name(table.service, field, sandbox)
    source = PurePosixPath("/" + table.source.lstrip("/") if table.source.startswith("/") else table.source)
    destination = PurePosixPath(table.destination)
    if ".." in source.parts or "\n" in table.source:
        raise UnsupportedError(f"{field} has '..' or a line break in its source; write the path plainly")
    if table.destination and (destination.is_absolute() or ".." in destination.parts or not destination.name):
        raise UnsupportedError(f"{field}.destination must be a relative path without '..'")
    if str(destination) == "manifest.json":
        raise UnsupportedError(f"{field}.destination is manifest.json, which Harbor reserves; choose another")
    if service and not source.is_absolute():
        raise UnsupportedError(f"{field}.source must be an absolute path, since it is in a service")
    full_path = PurePosixPath(sandbox.environment.workdir or "") / source
    if folder := find_overlapping_harness_folder(full_path):
        raise UnsupportedError(
            f"{field} is {full_path}, which overlaps the harness's {folder}; name only the task's outputs"
        )
    return Artifact(str(source), tuple(table.exclude), str(destination) if table.destination else "", service)


def _service_name(written: str, field: str, sandbox: Container) -> str:
    """Return "" for the agent's container."""
    name, known = written.strip() or MAIN_SERVICE, [MAIN_SERVICE, *(it.name for it in sandbox.services)]
    if name not in known:
        fix = did_you_mean(name[:100], known) or "; define it in the Compose file"
        raise UnsupportedError(
            f"{field}.service is {one_line(name, 60)!r}, which is no service of the task{fix}"
        )
    return "" if name == MAIN_SERVICE else name
