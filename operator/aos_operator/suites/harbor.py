"""Task folders in Harbor's layout. A key that is not understood is refused, never ignored."""

import math
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.units import MIB
from aos_operator.suites.contents import Contents
from aos_operator.suites.task import SOLUTION_SCRIPT, TEST_SCRIPT, Grader, Task, Upload


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Agent(_Table):
    timeout_sec: PositiveFloat | None = None


class _Verifier(_Table):
    timeout_sec: PositiveFloat = 600


class _Environment(_Table):
    docker_image: str
    workdir: str | None = None
    cpus: PositiveFloat | None = None
    memory_mb: PositiveInt | None = None


class _TaskFile(_Table):
    schema_version: str = ""
    metadata: dict[str, Any] = {}
    agent: _Agent = _Agent()
    verifier: _Verifier = _Verifier()
    environment: _Environment


def read_harbor(suite: Path, contents: Contents) -> list[Task]:
    return [_task(path.parent, contents) for path in sorted(suite.glob("*/task.toml"))]


def _task(folder: Path, contents: Contents) -> Task:
    settings = _settings(folder / "task.toml")
    environment = settings.environment
    inputs = contents.add_folder(folder / "environment")
    return Task(
        id=folder.name,
        instruction=(folder / "instruction.md").read_text(encoding="utf-8-sig"),
        image=environment.docker_image,
        workdir=environment.workdir,
        millicores=math.ceil(environment.cpus * 1000) if environment.cpus else None,
        memory_bytes=environment.memory_mb * MIB if environment.memory_mb else None,
        timeout=settings.agent.timeout_sec,
        inputs=(Upload(".", inputs),) if inputs else (),
        solution=contents.add_folder(folder / "solution", entry_point=SOLUTION_SCRIPT),
        grader=Grader(
            contents.add_folder(folder / "tests", entry_point=TEST_SCRIPT), settings.verifier.timeout_sec
        ),
    )


def _settings(path: Path) -> _TaskFile:
    try:
        return _TaskFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError([Problem(str(path), str(error))]) from error
    except ValidationError as error:
        problems = [Problem(f"{path}: {'.'.join(map(str, it['loc']))}", it["msg"]) for it in error.errors()]
        raise InvalidInputError(problems) from error
