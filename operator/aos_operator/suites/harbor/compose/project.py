"""Loads a Compose file, fills in its variables, and keeps the services that start."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aos_operator.api.problems import InvalidInputError, did_you_mean, invisible_character_hint
from aos_operator.api.yaml_text import parse_documents
from aos_operator.stream.text import one_line
from aos_operator.suites.files import read_text
from aos_operator.suites.harbor.compose import keys, values
from aos_operator.suites.harbor.compose.interpolation import Interpolator, inherited_value
from aos_operator.suites.harbor.compose.tables import ComposeFile, ServiceTable
from aos_operator.suites.harbor.config import EnvironmentTable
from aos_operator.suites.paths import SuitePath, UnsupportedError, display_path
from aos_operator.suites.task import (
    AGENT_LOG_FOLDER,
    ARTIFACTS_FOLDER,
    MAIN_SERVICE,
    MAX_SERVICES,
    REWARD_FOLDER,
    TESTS_FOLDER,
)
from aos_operator.suites.task_reader import TaskReader
from aos_operator.suites.toml_tables import parse_table
from aos_operator.suites.variables import escape_references, expand_value, required_names

COMPOSE_FILE = "docker-compose.yaml"
# Harbor's variables name things on its host. These stand for them.
MAIN_IMAGE = "hb__main"
HOST_OF_LOGS = "/harbor-host"

_LOG_FOLDERS = {"AGENT_LOGS": AGENT_LOG_FOLDER, "VERIFIER_LOGS": REWARD_FOLDER, "ARTIFACTS": ARTIFACTS_FOLDER}
# Files expect these of whoever runs Compose. Harbor's converter of Terminal-Bench tasks writes TEST_DIR.
_RUNNERS_VARIABLES = {
    "TEST_DIR": TESTS_FOLDER,
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
}
_MAX_SHOWN = 3
_MAX_NOTES = 50


@dataclass(frozen=True)
class Project:
    reader: TaskReader
    folder: SuitePath
    variables: Mapping[str, str]
    file: ComposeFile
    interpolator: Interpolator

    @property
    def services(self) -> Mapping[str, ServiceTable]:
        """By name, with MAIN_SERVICE among them."""
        return self.file.services

    def error(self, field: str, problem: str) -> UnsupportedError:
        return UnsupportedError(f"{self.folder / COMPOSE_FILE}: {one_line(field, 200)} {problem}")

    def path(self, written: str, field: str, start: Path | None = None) -> Path:
        """Resolve a path that the file gives. It must stay in the task's folder."""
        path = Path(os.path.normpath((start or Path(self.folder)) / written))
        is_elsewhere = written.startswith(("/", "~", "git@")) or "://" in written
        if is_elsewhere or not path.is_relative_to(self.reader.folder) or ".git" in Path(written).parts:
            raise self.error(
                field,
                f"names {one_line(written, 100)}, which is outside the task's folder; "
                "put a copy in the task, and give its relative path",
            )
        return path

    def env(self, name: str) -> dict[str, str]:
        """Return a service's variables: those of its env_file, and over them its own."""
        service, env = self.services[name], dict[str, str]()
        for entry in service.env_file:
            path = self.path(entry.path, f"services.{name}.env_file")
            if entry.required or os.path.lexists(path):
                env |= _read_env_file(self, path, env | dict(self.variables), entry.format)
        for key, value in service.environment.items():
            env[key] = inherited_value(key, self.variables) if value is None else value
        return dict(sorted(env.items()))


def load_project(reader: TaskReader, folder: SuitePath, table: EnvironmentTable, image: str) -> Project:
    """`image` is the ready-made image that task.toml names, if it names one."""
    path, variables = folder / COMPOSE_FILE, _RUNNERS_VARIABLES | table.env | _harbors_variables(table, image)
    project = Project(reader, folder, variables, ComposeFile(), Interpolator())
    if (dotenv := folder / ".env").exists and not Path(dotenv).is_dir():
        project = replace(project, variables=_read_env_file(project, Path(dotenv), variables) | variables)
    document = _parse(read_text(path, reader.root), project)
    sections = {key: _filled(document.get(key), (key,), project) for key in ComposeFile.model_fields}
    file = parse_table(ComposeFile, sections, str(path))
    started = {name: it for name, it in file.services.items() if it.is_started}
    services = {MAIN_SERVICE: ServiceTable()} | dict(sorted(started.items()))
    project = replace(project, file=file.model_copy(update={"services": services}))
    if len(services) - 1 > MAX_SERVICES:
        problem = f"has {len(services) - 1} besides main and the limit is {MAX_SERVICES}; combine some"
        raise project.error("services", problem)
    for name, service in services.items():
        if refusals := list(keys.refusals(service, is_main=name == MAIN_SERVICE)):
            shown = ". It also sets ".join(refusals[:_MAX_SHOWN])
            raise project.error(f"services.{name}", f"sets {shown}")
    return project


def _harbors_variables(table: EnvironmentTable, image: str) -> dict[str, str]:
    variables = {
        "COMPOSE_PROJECT_NAME": "task",
        "CONTEXT_DIR": ".",
        "MAIN_IMAGE_NAME": MAIN_IMAGE,
        "PREBUILT_IMAGE_NAME": MAIN_IMAGE if image else "",
        "CPUS": f"{table.cpus:g}" if table.cpus else "",
        "MEMORY": f"{table.memory_mb}M" if table.memory_mb else "",
    }
    for name, folder in _LOG_FOLDERS.items():
        variables |= {f"HOST_{name}_PATH": HOST_OF_LOGS + folder, f"ENV_{name}_PATH": folder}
    return variables


def _read_env_file(project: Project, path: Path, known: Mapping[str, str], form: str = "") -> dict[str, str]:
    text = read_text(path, root := project.reader.root)
    if form == "raw":
        lines = (it.lstrip().partition("=") for it in text.split("\n") if not it.lstrip().startswith("#"))
        return {name: escape_references(value) for name, sign, value in lines if name and sign}
    try:
        return project.interpolator.parse_env_file(text, known)
    except ValueError as error:
        raise UnsupportedError(
            f"{display_path(path, root)}: {error}{invisible_character_hint(text)}"
        ) from None


def _parse(text: str, project: Project) -> dict[str, Any]:
    try:
        documents = [it.content for it in parse_documents(text.encode(), keeps_text=True)] or [{}]
    except InvalidInputError as error:
        raise UnsupportedError(f"{project.folder / COMPOSE_FILE}: {error}") from error
    document = documents[0]
    if len(documents) > 1 or not isinstance(document, dict):
        raise project.error("the file", f"must be one mapping, with services{invisible_character_hint(text)}")
    services = document.get("services") or {}
    if not isinstance(services, dict) or not all(isinstance(it or {}, dict) for it in services.values()):
        raise project.error("services", f"must map names to services{invisible_character_hint(text)}")
    known = (*ComposeFile.model_fields, "version", "name", "configs", "secrets")
    for key, value in document.items():
        if key not in known and not key.startswith("x-") and value:
            hint = invisible_character_hint(key) or did_you_mean(key[:100], known)
            raise project.error(key, f"is not read{hint or '; define everything under services'}")
    return document


def _filled(value: Any, field: tuple[str, ...], project: Project) -> Any:
    """Fill in the variables throughout a part of the file, and drop the keys that do not matter."""
    if isinstance(value, dict):
        is_service = field[0] == "services" and len(field) == 2
        return {
            key: _filled(values.assignments(it) if key == "environment" else it, (*field, key), project)
            for key, it in value.items()
            if not (is_service and keys.is_harmless(key))
        }
    if isinstance(value, list):
        return [_filled(it, field, project) for it in value]
    return _filled_text(value, field, project) if isinstance(value, str) and "$" in value else value


def _filled_text(text: str, field: tuple[str, ...], project: Project) -> str:
    try:
        filled = project.interpolator.fill(text, project.variables)
    except ValueError as error:
        raise project.error(".".join(field), str(error)) from None
    if field[2:3] == ("environment",):
        return filled
    for name in required_names(filled)[:_MAX_SHOWN] if field[2:] != ("container_name",) else ():
        if f"${{{name}:?" in text or f"${{{name}?" in text:
            raise project.error(
                ".".join(field),
                f"needs ${{{name}}}, and a run's variables reach only environment; "
                "set it in .env or task.toml",
            )
        if len(project.reader.notes) < _MAX_NOTES:
            project.reader.note(f"${{{name}}} is empty in {one_line('.'.join(field), 100)} of {COMPOSE_FILE}")
    return expand_value(filled, {})
