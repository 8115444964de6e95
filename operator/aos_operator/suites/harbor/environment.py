"""An [environment] table and the folder that defines it, as a container."""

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

_MOST_DOCKERFILE_BYTES = 16 * MIB  # some hold their data in here-documents
_NO_COMPOSE = MainService()
_ABOUT_LFS = re.compile(r"\bgit[- ]lfs\b", re.IGNORECASE)
_ONE_REFERENCE = re.compile(r"\$\{[^}]*\}")


class Container(NamedTuple):
    environment: Environment
    user: str | None  # the image's own, where its Dockerfile shows it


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
    return (folder / DOCKERFILE).exists or (folder / COMPOSE_FILE).exists


def read_container(
    reading: TaskReader, table: EnvironmentTable, folder: SuitePath, image: str, *, uploads_folder: bool
) -> Container:
    """With `uploads_folder`, a folder that defines no image is copied into the working directory."""
    service, build, user = _NO_COMPOSE, None, None
    if (compose := folder / COMPOSE_FILE).exists:
        service = main_service(read_text(compose, reading.root), str(compose))
    if (folder / DOCKERFILE).exists:
        user = _image_user(reading, folder / DOCKERFILE)
        build = _build(reading, folder, is_needed=not image)
    is_uploaded = uploads_folder and not has_definition(folder)
    environment = Environment(
        # Beside a Dockerfile, compose's image is only a name for what is built.
        image=image or (None if build else service.image or None),
        build=build,
        workdir=table.workdir or service.working_dir or None,
        millicores=math.ceil(round(table.cpus * 1000, 6)) if table.cpus else None,
        memory_bytes=table.memory_mb * MIB if table.memory_mb else None,
        storage_bytes=table.storage_mb * MIB if table.storage_mb else None,
        gpus=table.gpus,
        gpu_types=tuple(table.gpu_types) if table.gpus else (),
        env=variables(reading, service.environment, table.env),
        inputs=inputs(reading, folder) if is_uploaded else (),
        health_check=health_check(table.healthcheck),
        network=network(table, Network() if table.allow_internet is False else None),
    )
    _note_differences(reading, table, environment)
    return Container(environment, user)


def inputs(reading: TaskReader, folder: SuitePath) -> tuple[Upload, ...]:
    if not folder.exists:
        return ()
    files = read_files(folder, reading.root, reading.contents)
    if empty := empty_folders(folder, reading.root):
        reading.note(f"empty folders are not copied; put a file in each: {one_line(', '.join(empty), 200)}")
    return (Upload(".", files),) if files else ()


def variables(reading: TaskReader, *tables: dict[str, str]) -> dict[str, str]:
    """Later tables win. The order is fixed so that it cannot change the suite's digest."""
    merged = {name: value for table in tables for name, value in table.items()}
    for name, value in merged.items():
        if has_variable_reference(value) and not _ONE_REFERENCE.fullmatch(value):
            reading.note(f"{name} has ${{...}} amid other text; it is expanded, and Harbor would leave it")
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
    if table.network_mode is None:
        return inherited
    return None if table.network_mode == "public" else Network(tuple(table.allowed_hosts or ()))


def closing_paragraph(reading: TaskReader, table: EnvironmentTable) -> str:
    """Tells the agent of what Harbor would have put in its settings."""
    lines = []
    if table.mcp_servers:
        reading.note("mcp_servers are named at the end of the instruction, not put in the agent's settings")
        lines += ["These MCP servers are available:", *map(_server_line, table.mcp_servers)]
    if any(server.headers for server in table.mcp_servers):
        reading.note("the agent is told the names of the mcp_servers' headers, and not their values")
    if table.skills_dir:
        reading.note("skills_dir is named at the end of the instruction, not put in the agent's settings")
        lines.append(f"Skills for this task are in {table.skills_dir}, each a folder with a SKILL.md.")
    return "\n".join(["", *lines, ""]) if lines else ""


def _server_line(server: McpServerTable) -> str:
    address = shlex.join([server.command, *server.args]) if server.transport == "stdio" else server.url
    transport = "streamable-http" if server.transport == "http" else server.transport
    headers = f" (expects the headers {', '.join(server.headers)})" if server.headers else ""
    return f"- {server.name}, over {transport}: {address}{headers}"


def _image_user(reading: TaskReader, dockerfile: SuitePath) -> str | None:
    text = read_bytes(dockerfile, reading.root, _MOST_DOCKERFILE_BYTES).decode("utf-8-sig", errors="replace")
    user = final_user(text)
    if "$" in user:
        reading.note(
            f"the Dockerfile's USER {one_line(user, 60)} cannot be resolved from it, so root is used "
            "unless [agent] and [verifier] set user"
        )
        return None
    return None if user in ("", "root", "0", "root:root", "0:0") else user


def _build(reading: TaskReader, folder: SuitePath, *, is_needed: bool) -> str | None:
    try:
        return _build_context(reading, folder)
    except UnsupportedError as error:
        if is_needed:
            raise
        reading.note(f"only docker_image can be used, as the Dockerfile cannot be built: {error.reason}")
        return None


def _build_context(reading: TaskReader, folder: SuitePath) -> str:
    try:
        return add_build_context(folder, reading.root, reading.contents)
    except LfsPointerError:
        instruction = reading.folder / INSTRUCTION_FILE
        if not (instruction.exists and _ABOUT_LFS.search(read_text(instruction, reading.root))):
            raise
    reading.note("its image is built with Git LFS pointers in it, since its instruction is about them")
    return add_build_context(folder, reading.root, reading.contents, takes_pointers=True)


def _note_differences(reading: TaskReader, table: EnvironmentTable, environment: Environment) -> None:
    for key, value in (("memory", table.memory), ("storage", table.storage)):
        if value is not None and not isinstance(value, str):
            reading.note(f"{key} has no unit and no effect, as in Harbor; did you mean {key}_mb?")
    if table.allow_internet is not None and table.network_mode is not None:
        reading.note("allow_internet has no effect beside network_mode")
    if table.gpu_types and not table.gpus:
        reading.note("gpu_types has no effect without gpus")
    if table.build_timeout_sec != DEFAULT_TIMEOUT and environment.build and not environment.image:
        reading.note("build_timeout_sec has no effect: `aosctl suite build` has its own limit")
