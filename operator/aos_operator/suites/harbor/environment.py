"""Turns an [environment] table, and the folder with its Dockerfile or Compose file, into an Environment."""

import math
import re
import shlex
from pathlib import PurePosixPath
from typing import NamedTuple

from aos_operator.api.units import MIB
from aos_operator.stream.text import one_line
from aos_operator.suites.dockerfile import final_user
from aos_operator.suites.files import (
    DOCKERFILE,
    LfsPointerError,
    add_build_context,
    empty_folders,
    read_bytes,
    read_files,
    read_text,
)
from aos_operator.suites.harbor.compose import COMPOSE_FILE, MainService, main_service
from aos_operator.suites.harbor.config import (
    DEFAULT_TIMEOUT,
    EnvironmentTable,
    HealthCheckTable,
    McpServerTable,
    NetworkTable,
)
from aos_operator.suites.paths import SuitePath, UnsupportedError
from aos_operator.suites.task import HARNESS_FOLDERS, Environment, HealthCheck, Network, Upload
from aos_operator.suites.task_reader import INSTRUCTION_FILE, TaskReader
from aos_operator.suites.variables import has_variable_reference

_MAX_DOCKERFILE_BYTES = 16 * MIB  # some Dockerfiles embed their data in here-documents
_NO_COMPOSE = MainService()
_MENTIONS_LFS = re.compile(r"\bgit[- ]lfs\b", re.IGNORECASE)
_ONE_REFERENCE = re.compile(r"\$\{[^}]*\}")


class Container(NamedTuple):
    environment: Environment
    user: str | None  # the user that its Dockerfile names, if that is not root and no image is named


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
    service, build, user = _NO_COMPOSE, None, None
    if (compose := folder / COMPOSE_FILE).exists:
        service = main_service(read_text(compose, reader.root), str(compose))
    if (folder / DOCKERFILE).exists:
        user = None if image else _image_user(reader, folder / DOCKERFILE)
        build = _try_build_context(reader, folder, is_needed=not image)
    is_uploaded = uploads_folder and not has_definition(folder)
    environment = Environment(
        # If there is a Dockerfile, Compose's `image` only names the build's result.
        image=image or (None if build else service.image or None),
        build=build,
        workdir=table.workdir or service.working_dir or None,
        millicores=math.ceil(round(table.cpus * 1000, 6)) if table.cpus else None,
        memory_bytes=table.memory_mb * MIB if table.memory_mb else None,
        storage_bytes=table.storage_mb * MIB if table.storage_mb else None,
        gpus=table.gpus,
        gpu_types=tuple(table.gpu_types) if table.gpus else (),
        env=variables(reader, service.environment, table.env),
        inputs=inputs(reader, folder) if is_uploaded else (),
        health_check=health_check(table.healthcheck),
        network=network(table, Network() if table.allow_internet is False else None),
    )
    _note_differences(reader, table, environment)
    return Container(environment, user)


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


def closing_paragraph(reader: TaskReader, table: EnvironmentTable) -> str:
    """Describe the MCP servers and skills that Harbor would put in the agent's settings.

    The text is appended to the instruction.
    """
    lines = []
    if table.mcp_servers:
        reader.note("mcp_servers are named at the end of the instruction, not put in the agent's settings")
        lines += ["These MCP servers are available:", *map(_server_line, table.mcp_servers)]
    if any(server.headers for server in table.mcp_servers):
        reader.note("the agent is told the names of the mcp_servers' headers, and not their values")
    if table.skills_dir:
        reader.note("skills_dir is named at the end of the instruction, not put in the agent's settings")
        lines.append(f"Skills for this task are in {table.skills_dir}, each a folder with a SKILL.md.")
    return "\n".join(["", *lines, ""]) if lines else ""


def _server_line(server: McpServerTable) -> str:
    address = shlex.join([server.command, *server.args]) if server.transport == "stdio" else server.url
    transport = "streamable-http" if server.transport == "http" else server.transport
    headers = f" (expects the headers {', '.join(server.headers)})" if server.headers else ""
    return f"- {server.name}, over {transport}: {address}{headers}"


def _image_user(reader: TaskReader, dockerfile: SuitePath) -> str | None:
    text = read_bytes(dockerfile, reader.root, _MAX_DOCKERFILE_BYTES).decode("utf-8-sig", errors="replace")
    user = final_user(text)
    # A variable is left to the built image's configuration.
    return None if "$" in user or user in ("", "root", "0", "root:root", "0:0") else user


def _try_build_context(reader: TaskReader, folder: SuitePath, *, is_needed: bool) -> str | None:
    """Return the build context's digest. Its errors are only noted if a ready-made image can be used
    instead."""
    try:
        return _build_context(reader, folder)
    except UnsupportedError as error:
        if is_needed:
            raise
        reader.note(f"only docker_image can be used, as the Dockerfile cannot be built: {error.reason}")
        return None


def _build_context(reader: TaskReader, folder: SuitePath) -> str:
    try:
        return add_build_context(folder, reader.root, reader.contents)
    except LfsPointerError:
        instruction = reader.folder / INSTRUCTION_FILE
        if not (instruction.exists and _MENTIONS_LFS.search(read_text(instruction, reader.root))):
            raise
    reader.note("its image is built with Git LFS pointers in it, since its instruction is about them")
    return add_build_context(folder, reader.root, reader.contents, allow_lfs_pointers=True)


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
