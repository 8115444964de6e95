"""Reads a folder with a task.toml into a Task."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from aos_operator.api.problems import InvalidInputError
from aos_operator.suites.files import read_toml
from aos_operator.suites.harbor import differences, outputs
from aos_operator.suites.harbor.config import DEFAULT_TIMEOUT, StepTable, TaskFile
from aos_operator.suites.harbor.environment import (
    Container,
    health_check,
    inputs,
    network,
    read_container,
    require_own_workdir,
    require_runnable,
    variables,
)
from aos_operator.suites.harbor.ignore import read_unignored
from aos_operator.suites.harbor.scripts import Script, names_solution_folder, read_scripts
from aos_operator.suites.harbor.tools import with_tools
from aos_operator.suites.harbor.trajectory import reads_trajectory
from aos_operator.suites.harbor.verifier import (
    GraderLocation,
    VerifierLayer,
    locate_grader,
    read_grader,
    read_test_scripts,
    with_output_file,
)
from aos_operator.suites.paths import SuitePath, UnsupportedError
from aos_operator.suites.suite import SuiteContents, UnsupportedTask
from aos_operator.suites.task import SOLUTION_SCRIPT, Hook, Solution, Step, StepRule, Task
from aos_operator.suites.task_reader import INSTRUCTION_FILE, TaskReader, find_file
from aos_operator.suites.toml_tables import parse_table, unknown_key_notes

TASK_FILE = "task.toml"
SETUP_SCRIPT = "setup.sh"
SETUP_TIMEOUT = DEFAULT_TIMEOUT  # Harbor sets no limit on setup.sh

_IMPLICIT_STEP = StepTable.model_construct(name="")  # the one step of a task without [[steps]]


def read_harbor_task(folder: Path, root: Path, contents: SuiteContents) -> list[Task | UnsupportedTask]:
    reader = TaskReader(SuitePath(folder, root), contents)
    data = read_toml(reader.folder / TASK_FILE, root)
    # Read the name and tags before validating, so that an unsupported task can still be selected or excluded.
    name, tags = _table_or_empty(data, "task").get("name"), tuple(dict.fromkeys(_tags(data)))
    name = name.strip() if isinstance(name, str) and name.strip() else folder.name
    try:
        return [_read_task(reader, parse_table(TaskFile, data, _task_file(reader)), name, tags)]
    except (UnsupportedError, InvalidInputError) as error:
        return [UnsupportedTask(name, str(error), tags)]


def _read_task(reader: TaskReader, config: TaskFile, name: str, tags: tuple[str, ...]) -> Task:
    reader.notes.extend(unknown_key_notes(config))
    _require_runnable(reader, config)
    table = config.environment
    folder = reader.folder / "environment"
    sandbox = read_container(reader, table, folder, table.docker_image, uploads_folder=True)
    require_own_workdir(sandbox.environment, f"{_task_file(reader)}: environment")
    differences.require_no_system_init(folder, reader.root)
    if config.steps and (reader.folder / INSTRUCTION_FILE).exists:
        reader.note(f"the task's own {INSTRUCTION_FILE} is not used, as in Harbor: each step has its own")
    tables = config.steps or [_IMPLICIT_STEP]
    location = _common_location(
        reader,
        [locate_grader(reader, config, _verifier_layers(reader, config, it), sandbox) for it in tables],
    )
    steps = tuple(_read_step(reader, config, index, it, sandbox, location) for index, it in enumerate(tables))
    # A separate verifier has no services.
    grader_environment = replace(location.container.environment, mounts=(), depends_on={})
    task = Task(
        id=name,
        environment=sandbox.environment,
        steps=steps,
        step_rule=StepRule(config.multi_step_reward_strategy),
        keeps_processes=not _is_aos_bench(config.metadata),
        is_graded_separately=location.is_separate,
        grader_environment=grader_environment
        if location.holds_tests or location.container != sandbox
        else None,
        tags=tags,
        notes=tuple(reader.notes),
        services=sandbox.services,
        needs_trajectory=any(
            reads_trajectory(reader, _verifier_layers(reader, config, it), location, step.grader)
            for it, step in zip(tables, steps, strict=True)
        ),
    )
    return with_tools(task, table, f"{_task_file(reader)}: environment")


def _read_step(
    reader: TaskReader,
    config: TaskFile,
    index: int,
    table: StepTable,
    sandbox: Container,
    location: GraderLocation,
) -> Step:
    folder = _step_folder(reader, table)
    task_prefix, step_prefix = f"{_task_file(reader)}: ", f"{_task_file(reader)}: steps[{index}]."
    instruction = reader.instruction(folder)
    layers = _verifier_layers(reader, config, table)
    grader, checked_outputs = read_grader(reader, layers, location)
    tests = read_test_scripts(reader, layers, location, grader)
    user = table.agent.user or config.agent.user or sandbox.user
    step = Step(
        instruction=instruction,
        grader=with_output_file(grader, tests),
        name=table.name,
        timeout=table.agent.timeout_sec or config.agent.timeout_sec,
        user=user,
        network=network(table.agent, network(config.agent, sandbox.environment.network)),
        solution=_read_solution(reader, config, folder),
        inputs=inputs(reader, folder / "workdir") if table.name else (),
        setup=_read_setup(reader, folder / "workdir" / SETUP_SCRIPT, user) if table.name else None,
        health_check=health_check(table.healthcheck),
        collect=(
            *outputs.collect_hooks(config.verifier.collect, f"{task_prefix}verifier.collect", sandbox),
            *outputs.collect_hooks(table.verifier.collect, f"{step_prefix}verifier.collect", sandbox),
        ),
        artifacts=outputs.with_artifacts_folder(
            [
                *outputs.artifacts(config.artifacts, f"{task_prefix}artifacts", sandbox),
                *outputs.artifacts(table.artifacts, f"{step_prefix}artifacts", sandbox),
                *checked_outputs,
            ]
        ),
        min_rewards=dict(sorted(table.min_reward.items())),
    )
    _require_same_grade(reader, folder, step, tests, location)
    return step


def _require_same_grade(
    reader: TaskReader, folder: SuitePath, step: Step, tests: list[Script], location: GraderLocation
) -> None:
    solution = read_scripts(reader.contents, "solution", step.solution.files) if step.solution else []
    differences.require_no_missing_feature(folder, [*solution, *tests])
    differences.require_rewards_in_range(folder, tests)
    # For a step or a separate verifier, Harbor too leaves nothing of the agent's in those folders.
    if not step.name and not location.is_separate:
        differences.require_no_handover(folder, solution, tests, step.grader)


def _require_runnable(reader: TaskReader, config: TaskFile) -> None:
    tables = {"environment": config.environment, "verifier.environment": config.verifier.environment}
    tables |= {
        f"steps[{n}].verifier.environment": it.verifier.environment for n, it in enumerate(config.steps)
    }
    for field, table in tables.items():
        if table:
            require_runnable(table, f"{_task_file(reader)}: {field}")
            if table.desktop and table is not config.environment:
                reader.note(f"{field}.desktop has no effect: only an agent gets a desktop")
    for folder in (reader.folder, *(_step_folder(reader, step) for step in config.steps)):
        if (trajectory := folder / "trajectory.json").exists:
            raise UnsupportedError(
                f"{trajectory} is an earlier conversation for the agent to resume, and agents "
                f"here start afresh; put what it must know in {INSTRUCTION_FILE} and remove the file"
            )


def _common_location(reader: TaskReader, locations: list[GraderLocation]) -> GraderLocation:
    """Return the grader's location, which must be the same for every step."""
    for index, location in enumerate(locations):
        if location.is_separate != locations[0].is_separate:
            raise UnsupportedError(
                f"{_task_file(reader)}: steps[0] and steps[{index}] mix shared and separate verifiers; "
                "give every step the same verifier.environment_mode"
            )
        if location != locations[0]:
            raise UnsupportedError(
                f"{_task_file(reader)}: steps[0] and steps[{index}] have different verifier environments; "
                "give the task one [verifier.environment], or one tests/Dockerfile"
            )
    return locations[0]


def _read_solution(reader: TaskReader, config: TaskFile, step_folder: SuitePath) -> Solution | None:
    folder = (step_folder if (step_folder / "solution").exists else reader.folder) / "solution"
    files = read_unignored(reader, folder, SOLUTION_SCRIPT)
    if not find_file(files, SOLUTION_SCRIPT):
        if files:
            reader.note(f"solution/ has no {SOLUTION_SCRIPT}, so the reference agent has nothing to run")
        return None
    interpreter = "" if reader.has_shebang(folder / SOLUTION_SCRIPT) else "bash"
    names_folder = len(files) > 1 and names_solution_folder(read_scripts(reader.contents, "solution", files))
    env = variables(reader, config.solution.env)
    return Solution(files, interpreter=interpreter, env=env, names_folder=names_folder)


def _read_setup(reader: TaskReader, script: SuitePath, user: str | None) -> Hook | None:
    if not script.exists:
        return None
    reader.validate_script(script)
    return Hook(f'exec bash "$PWD/{SETUP_SCRIPT}"', SETUP_TIMEOUT, user)


def _verifier_layers(reader: TaskReader, config: TaskFile, step: StepTable) -> list[VerifierLayer]:
    step_layers = [VerifierLayer(step.verifier, _step_folder(reader, step) / "tests")] if step.name else []
    return [VerifierLayer(config.verifier, reader.folder / "tests"), *step_layers]


def _step_folder(reader: TaskReader, step: StepTable) -> SuitePath:
    return reader.folder / "steps" / step.name if step.name else reader.folder


def _task_file(reader: TaskReader) -> str:
    return str(reader.folder / TASK_FILE)


def _is_aos_bench(metadata: Mapping[str, Any]) -> bool:
    """Whether this is one of AOS-Bench's single-task folders."""
    return metadata.get("setting") == "individual" and "parent_stream" in metadata


def _table_or_empty(data: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    table = data.get(key)
    return table if isinstance(table, dict) else {}


def _tags(data: Mapping[str, Any]) -> Iterator[str]:
    """Yield the task's tags from the raw TOML, skipping any value that is malformed."""
    metadata = _table_or_empty(data, "metadata")
    for prefix, value in (
        ("", _table_or_empty(data, "task").get("keywords")),
        ("", metadata.get("tags")),
        ("category:", metadata.get("category")),
        ("difficulty:", metadata.get("difficulty")),
    ):
        for word in value if isinstance(value, list) else [value]:
            if isinstance(word, str | int | float) and str(word).strip():
                yield prefix + str(word).strip()
