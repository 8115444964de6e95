"""One folder with a task.toml, as a Task."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aos_operator.api.problems import InvalidInputError
from aos_operator.suites.files import read_toml
from aos_operator.suites.harbor import outputs
from aos_operator.suites.harbor.config import DEFAULT_TIMEOUT, StepTable, TaskFile
from aos_operator.suites.harbor.environment import (
    Container,
    closing_paragraph,
    health_check,
    inputs,
    network,
    read_container,
    require_own_workdir,
    require_runnable,
    variables,
)
from aos_operator.suites.harbor.ignore import read_unignored
from aos_operator.suites.harbor.verifier import GraderLocation, VerifierLayer, locate_grader, read_grader
from aos_operator.suites.paths import SuitePath, UnsupportedError
from aos_operator.suites.suite import SuiteContents, UnsupportedTask
from aos_operator.suites.task import SOLUTION_SCRIPT, Hook, Solution, Step, StepRule, Task
from aos_operator.suites.task_reader import INSTRUCTION_FILE, TaskReader, find_file
from aos_operator.suites.toml_tables import parse_table, unknown_key_notes

TASK_FILE = "task.toml"
SETUP_SCRIPT = "setup.sh"
SETUP_TIMEOUT = DEFAULT_TIMEOUT  # Harbor has none

_ONLY_STEP = StepTable.model_construct(name="")


def read_harbor_task(folder: Path, root: Path, contents: SuiteContents) -> list[Task | UnsupportedTask]:
    reading = TaskReader(SuitePath(folder, root), contents)
    data = read_toml(reading.folder / TASK_FILE, root)
    # Read with no regard to the rest, so that a refused task can still be selected or left out.
    name, tags = _table(data, "task").get("name"), tuple(dict.fromkeys(_tags(data)))
    name = name.strip() if isinstance(name, str) and name.strip() else folder.name
    try:
        return [_task(reading, parse_table(TaskFile, data, _file(reading)), name, tags)]
    except (UnsupportedError, InvalidInputError) as error:
        return [UnsupportedTask(name, str(error), tags)]


def _task(reading: TaskReader, config: TaskFile, name: str, tags: tuple[str, ...]) -> Task:
    reading.notes.extend(unknown_key_notes(config))
    _require_runnable(reading, config)
    table = config.environment
    folder = reading.folder / "environment"
    sandbox = read_container(reading, table, folder, table.docker_image, uploads_folder=True)
    require_own_workdir(sandbox.environment, f"{_file(reading)}: environment")
    if config.steps and (reading.folder / INSTRUCTION_FILE).exists:
        reading.note(f"the task's own {INSTRUCTION_FILE} is not used, as in Harbor: each step has its own")
    tables = config.steps or [_ONLY_STEP]
    place = _one_place(
        reading, [locate_grader(reading, config, _levels(reading, config, it), sandbox) for it in tables]
    )
    steps = tuple(_step(reading, config, index, it, sandbox, place) for index, it in enumerate(tables))
    grader_environment = place.container.environment
    return Task(
        id=name,
        environment=sandbox.environment,
        steps=steps,
        step_rule=StepRule(config.multi_step_reward_strategy),
        keeps_processes=not _is_aos_bench(config.metadata),
        is_graded_separately=place.is_separate,
        grader_environment=grader_environment if place.holds_tests or place.container != sandbox else None,
        tags=tags,
        notes=tuple(reading.notes),
    )


def _step(
    reading: TaskReader,
    config: TaskFile,
    index: int,
    table: StepTable,
    sandbox: Container,
    place: GraderLocation,
) -> Step:
    folder, workdir = _folder(reading, table), sandbox.environment.workdir
    top, own = f"{_file(reading)}: ", f"{_file(reading)}: steps[{index}]."
    instruction = reading.instruction(folder) + closing_paragraph(reading, config.environment)
    grader, checked = read_grader(reading, _levels(reading, config, table), place)
    user = table.agent.user or config.agent.user or sandbox.user
    return Step(
        instruction=instruction,
        grader=grader,
        name=table.name,
        timeout=table.agent.timeout_sec or config.agent.timeout_sec,
        user=user,
        network=network(table.agent, network(config.agent, sandbox.environment.network)),
        solution=_solution(reading, config, folder),
        inputs=inputs(reading, folder / "workdir") if table.name else (),
        setup=_setup(reading, folder / "workdir" / SETUP_SCRIPT, user) if table.name else None,
        health_check=health_check(table.healthcheck),
        collect=(
            *outputs.collect_hooks(config.verifier.collect, f"{top}verifier.collect", sandbox.user),
            *outputs.collect_hooks(table.verifier.collect, f"{own}verifier.collect", sandbox.user),
        ),
        artifacts=outputs.with_artifacts_folder(
            [
                *outputs.artifacts(config.artifacts, f"{top}artifacts", workdir),
                *outputs.artifacts(table.artifacts, f"{own}artifacts", workdir),
                *checked,
            ]
        ),
        min_rewards=dict(sorted(table.min_reward.items())),
    )


def _require_runnable(reading: TaskReader, config: TaskFile) -> None:
    tables = {"environment": config.environment, "verifier.environment": config.verifier.environment}
    tables |= {
        f"steps[{n}].verifier.environment": it.verifier.environment for n, it in enumerate(config.steps)
    }
    for field, table in tables.items():
        if table:
            require_runnable(table, f"{_file(reading)}: {field}")
    for folder in (reading.folder, *(_folder(reading, step) for step in config.steps)):
        if (trajectory := folder / "trajectory.json").exists:
            raise UnsupportedError(
                f"{trajectory} is an earlier conversation for the agent to resume, and agents "
                f"here start afresh; put what it must know in {INSTRUCTION_FILE} and remove the file"
            )


def _one_place(reading: TaskReader, places: list[GraderLocation]) -> GraderLocation:
    for index, place in enumerate(places):
        if place.is_separate != places[0].is_separate:
            raise UnsupportedError(
                f"{_file(reading)}: steps[0] and steps[{index}] mix shared and separate verifiers; "
                "give every step the same verifier.environment_mode"
            )
        if place != places[0]:
            raise UnsupportedError(
                f"{_file(reading)}: steps[0] and steps[{index}] have different verifier environments; "
                "give the task one [verifier.environment], or one tests/Dockerfile"
            )
    return places[0]


def _solution(reading: TaskReader, config: TaskFile, step_folder: SuitePath) -> Solution | None:
    folder = (step_folder if (step_folder / "solution").exists else reading.folder) / "solution"
    files = read_unignored(reading, folder, SOLUTION_SCRIPT)
    if not find_file(files, SOLUTION_SCRIPT):
        if files:
            reading.note(f"solution/ has no {SOLUTION_SCRIPT}, so the reference agent has nothing to run")
        return None
    interpreter = "" if reading.has_shebang(folder / SOLUTION_SCRIPT) else "bash"
    return Solution(files, interpreter=interpreter, env=variables(reading, config.solution.env))


def _setup(reading: TaskReader, script: SuitePath, user: str | None) -> Hook | None:
    if not script.exists:
        return None
    reading.require_sound(script)
    return Hook(f'exec bash "$PWD/{SETUP_SCRIPT}"', SETUP_TIMEOUT, user)


def _levels(reading: TaskReader, config: TaskFile, step: StepTable) -> list[VerifierLayer]:
    own = [VerifierLayer(step.verifier, _folder(reading, step) / "tests")] if step.name else []
    return [VerifierLayer(config.verifier, reading.folder / "tests"), *own]


def _folder(reading: TaskReader, step: StepTable) -> SuitePath:
    return reading.folder / "steps" / step.name if step.name else reading.folder


def _file(reading: TaskReader) -> str:
    return str(reading.folder / TASK_FILE)


def _is_aos_bench(metadata: Mapping[str, Any]) -> bool:
    return metadata.get("setting") == "individual" and "parent_stream" in metadata


def _table(data: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    table = data.get(key)
    return table if isinstance(table, dict) else {}


def _tags(data: Mapping[str, Any]) -> Iterator[str]:
    metadata = _table(data, "metadata")
    for prefix, value in (
        ("", _table(data, "task").get("keywords")),
        ("", metadata.get("tags")),
        ("category:", metadata.get("category")),
        ("difficulty:", metadata.get("difficulty")),
    ):
        for word in value if isinstance(value, list) else [value]:
            if isinstance(word, str | int | float) and str(word).strip():
                yield prefix + str(word).strip()
