"""Turns an [environment] table, and the folder with its Dockerfile or Compose file, into an Environment."""

import math
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator.api.units import MIB
from aos_operator.stream.text import one_line
from aos_operator.suites.dockerfile import final_user
from aos_operator.suites.files import (
    DOCKERFILE,
    LfsPointerError,
    add_build_context,
    empty_folders,
    read_dockerfile_text,
    read_files,
    read_text,
)
from aos_operator.suites.harbor.compose.builds import ImageSource, build_folder
from aos_operator.suites.harbor.compose.containers import read_containers
from aos_operator.suites.harbor.compose.project import COMPOSE_FILE, MAIN_IMAGE, load_project
from aos_operator.suites.harbor.config import (
    DEFAULT_TIMEOUT,
    EnvironmentTable,
    HealthCheckTable,
    NetworkTable,
)
from aos_operator.suites.paths import SuitePath, UnsupportedError
from aos_operator.suites.suite import BuildFolder
from aos_operator.suites.task import (
    HARNESS_FOLDERS,
    MAIN_SERVICE,
    Environment,
    HealthCheck,
    Network,
    Service,
    Upload,
)
from aos_operator.suites.task_reader import INSTRUCTION_FILE, TaskReader
from aos_operator.suites.variables import has_variable_reference

_NO_COMPOSE = Service(MAIN_SERVICE, Environment())
_MENTIONS_LFS = re.compile(r"\bgit[- ]lfs\b", re.IGNORECASE)
_ONE_REFERENCE = re.compile(r"\$\{[^}]*\}")


class Container(NamedTuple):
    environment: Environment
    user: str | None  # from its Compose file, or else its Dockerfile if no image is named
    services: tuple[Service, ...] = ()


def require_runnable(table: EnvironmentTable, field: str) -> None:
    if table.os == "windows":
        raise UnsupportedError(f"{field}.os is windows, and only Linux tasks can run")
    if table.tpu is not None:
        raise UnsupportedError(f"{field}.tpu asks for a TPU, and sandboxes have none")


def require_own_workdir(environment: Environment, field: str) -> None:
    workdir = PurePosixPath(environment.workdir or "/")
    for folder in HARNESS_FOLDERS if environment.workdir else ():
        if workdir.is_relative_to(folder):
            raise UnsupportedError(f"{field}.workdir is in {folder}, which the harness uses; choose another")


def has_definition(folder: SuitePath) -> bool:
    """Whether the folder defines a container, with a Dockerfile or a Compose file."""
    return (folder / DOCKERFILE).exists or (folder / COMPOSE_FILE).exists


def read_container(
    reader: TaskReader, table: EnvironmentTable, folder: SuitePath, image: str, *, uploads_folder: bool
) -> Container:
    """Read the container that the table and the folder define.

    If `uploads_folder` is set and the folder has no Dockerfile or Compose file, its files are copied into
    the working directory.
    """
    project = load_project(reader, folder, table, image) if (folder / COMPOSE_FILE).exists else None
    build_from = build_folder(project, MAIN_SERVICE) if project else None
    if not build_from and (folder / DOCKERFILE).exists:
        build_from = BuildFolder(Path(folder))
    user = _image_user(reader, folder, build_from) if build_from and not image else None
    build = _try_build_context(reader, build_from, is_needed=not image) if build_from else None
    # If there is a Dockerfile, Compose's `image` only names the build's result.
    named = project.services[MAIN_SERVICE].image if project and not build else ""
    source = ImageSource(image or (None if named in ("", MAIN_IMAGE) else named), build)
    main, services = read_containers(project, source) if project else (_NO_COMPOSE, ())
    given, is_uploaded = main.environment, uploads_folder and not has_definition(folder)
    environment = replace(
        given,
        image=source.image,
        build=build,
        workdir=table.workdir or given.workdir,
        # Harbor puts the Compose file over its own limits.
        millicores=given.millicores or (math.ceil(round(table.cpus * 1000, 6)) if table.cpus else None),
        memory_bytes=given.memory_bytes or (table.memory_mb * MIB if table.memory_mb else None),
        storage_bytes=table.storage_mb * MIB if table.storage_mb else None,
        gpus=max(table.gpus, given.gpus),
        gpu_types=tuple(table.gpu_types) if table.gpus else (),
        env=dict(sorted((given.env | variables(reader, table.env)).items())),
        inputs=inputs(reader, folder) if is_uploaded else given.inputs,
        health_check=_both_checks(given.health_check, health_check(table.healthcheck)),
        network=given.network or network(table, Network() if table.allow_internet is False else None),
    )
    _note_differences(reader, table, environment)
    return Container(environment, main.user or user, services)


def inputs(reader: TaskReader, folder: SuitePath) -> tuple[Upload, ...]:
    if not folder.exists:
        return ()
    files = read_files(folder, reader.root, reader.contents)
    if empty := empty_folders(folder, reader.root):
        reader.note(f"empty folders are not copied; put a file in each: {one_line(', '.join(empty), 200)}")
    return (Upload(".", files),) if files else ()


def variables(reader: TaskReader, *tables: dict[str, str]) -> dict[str, str]:
    """Merge tables of variables, with later ones winning. Names are sorted to keep the digest stable."""
    merged = {name: value for table in tables for name, value in table.items()}
    for name, value in merged.items():
        if has_variable_reference(value) and not _ONE_REFERENCE.fullmatch(value):
            reader.note(f"{name} has ${{...}} amid other text; it is expanded, and Harbor would leave it")
    return dict(sorted(merged.items()))


def health_check(table: HealthCheckTable | None) -> HealthCheck | None:
    if table is None:
        return None
    return HealthCheck(
        table.command,
        interval=table.interval_sec,
        timeout=table.timeout_sec,
        start_period=table.start_period_sec,
        start_interval=table.start_interval_sec,
        retries=table.retries,
    )


def network(table: NetworkTable, inherited: Network | None) -> Network | None:
    """Return the table's egress limit, or `inherited` if it sets none. None means no limit."""
    if table.network_mode is None:
        return inherited
    return None if table.network_mode == "public" else Network(tuple(table.allowed_hosts or ()))


def _image_user(reader: TaskReader, folder: SuitePath, build: BuildFolder) -> str | None:
    path = folder / DOCKERFILE if build.path == Path(folder) else build.path / DOCKERFILE
    user = final_user(build.dockerfile or read_dockerfile_text(path, reader.root))
    # A variable is left to the built image's configuration.
    return None if "$" in user or user in ("", "root", "0", "root:root", "0:0") else user


def _try_build_context(reader: TaskReader, build: BuildFolder, *, is_needed: bool) -> str | None:
    """Return the build context's digest. Its errors are only noted if a ready-made image can be used
    instead."""
    try:
        return _build_context(reader, build)
    except UnsupportedError as error:
        if is_needed:
            raise
        reader.note(f"only docker_image can be used, as the Dockerfile cannot be built: {error.reason}")
        return None


def _build_context(reader: TaskReader, build: BuildFolder) -> str:
    try:
        return add_build_context(build, reader.root, reader.contents)
    except LfsPointerError:
        instruction = reader.folder / INSTRUCTION_FILE
        if not (instruction.exists and _MENTIONS_LFS.search(read_text(instruction, reader.root))):
            raise
    reader.note("its image is built with Git LFS pointers in it, since its instruction is about them")
    return add_build_context(build, reader.root, reader.contents, allow_lfs_pointers=True)


def _both_checks(compose: HealthCheck | None, own: HealthCheck | None) -> HealthCheck | None:
    """Harbor waits for the Compose file's check of main, and then for that of task.toml."""
    if not compose or not compose.command or not own:
        return own or (compose if compose and compose.command else None)
    return replace(
        own,
        command=f"({compose.command}\n) && ({own.command}\n)",
        timeout=compose.timeout + own.timeout,
        start_period=compose.start_period + compose.retries * compose.interval + own.start_period,
    )


def _note_differences(reader: TaskReader, table: EnvironmentTable, environment: Environment) -> None:
    for key, value in (("memory", table.memory), ("storage", table.storage)):
        if value is not None and not isinstance(value, str):
            reader.note(f"{key} has no unit and no effect, as in Harbor; did you mean {key}_mb?")
    if table.allow_internet is not None and table.network_mode is not None:
        reader.note("allow_internet has no effect beside network_mode")
    if table.gpu_types and not table.gpus:
        reader.note("gpu_types has no effect without gpus")
    if table.build_timeout_sec != DEFAULT_TIMEOUT and environment.build and not environment.image:
        reader.note("build_timeout_sec has no effect: `aosctl suite build` has its own limit")
