"""Reads an AOS-Bench workload, which is a folder with a stream.toml and its tasks under tasks/.

AOS-Bench's single-task folders are in Harbor's format, so harbor/ reads those.
"""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self
from unicodedata import normalize

from msgspec.structs import replace
from pydantic import Field, model_validator

from aos_operator.api.names import slug
from aos_operator.api.units import MAX_DURATION_HOURS, MIB
from aos_operator.api.workload import MAX_WORKLOAD_TASKS
from aos_operator.stream.terms import Size
from aos_operator.stream.text import one_line
from aos_operator.suites.files import read_files, read_toml
from aos_operator.suites.harbor.compose.project import COMPOSE_FILE
from aos_operator.suites.harbor.config import AgentTable, EnvironmentTable, SolutionTable, VerifierTable
from aos_operator.suites.harbor.environment import (
    Container,
    has_definition,
    network,
    read_container,
    require_own_workdir,
    require_runnable,
    variables,
)
from aos_operator.suites.harbor.outputs import with_artifacts_folder
from aos_operator.suites.harbor.tools import with_tools
from aos_operator.suites.paths import SKIPPED_NAMES, SuitePath, UnsupportedError, escape_non_utf8
from aos_operator.suites.suite import Release, SuiteContents, SuiteWorkload, UnsupportedTask
from aos_operator.suites.task import (
    REWARD_FOLDER,
    SOLUTION_FOLDER,
    SOLUTION_SCRIPT,
    TEST_SCRIPT,
    TESTS_FOLDER,
    Environment,
    Grader,
    Solution,
    Step,
    Task,
    Upload,
)
from aos_operator.suites.task_reader import TaskReader
from aos_operator.suites.toml_tables import NUMERIC, Table, matching, parse_table, unknown_key_notes

STREAM_FILE = "stream.toml"

_FolderName = Annotated[
    str, matching(r"(?!\.\.?$)[^/$\x00-\x1f\x7f]{1,200}", "must be the name of a folder in tasks/, with no $")
]


GRADER_TIMEOUT = 1800.0
GROUND_TRUTH = ".gt"


WORKDIR = "/workspace"
PAPER_MACHINE = Size(4000, 8192 * MIB)
PAPER_TIME_LIMITS = {"light": None, "medium": 9000.0, "heavy": 14400.0, "heavy-plus": 21600.0}

_TIER = re.compile(r"(?<![a-z])(heavy[-_ ]?plus|hplus|heavy|medium|light)(?![a-z])")


class ArrivalTable(Table):
    task_id: _FolderName
    arrive_wall_time: Annotated[float, Field(ge=0, le=MAX_DURATION_HOURS * 3600), NUMERIC]
    deadline_sec: Any = None


class SessionTable(Table):
    max_steps: Any = None
    max_wall_sec: Annotated[float, Field(gt=0), NUMERIC] | None = None
    serial: bool = False


class StreamFile(Table):
    """The content of stream.toml. The tables that it shares with task.toml have the same meaning."""

    version: Any = None
    schema_version: Any = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    environment: EnvironmentTable = EnvironmentTable()
    session: SessionTable = SessionTable()
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    solution: SolutionTable = SolutionTable()
    arrivals: list[ArrivalTable] = Field(min_length=1, max_length=MAX_WORKLOAD_TASKS)
    serial: bool = False

    @model_validator(mode="after")
    def _each_task_arrives_once(self) -> Self:
        seen = set()
        for index, arrival in enumerate(self.arrivals):
            if arrival.task_id in seen:
                raise ValueError(
                    f"arrivals[{index}].task_id repeats {arrival.task_id!r}; copy its folder under another id"
                )
            seen.add(arrival.task_id)
        return self


def read_workload(
    folder: Path, root: Path, contents: SuiteContents
) -> list[Task | UnsupportedTask | SuiteWorkload]:
    reader = TaskReader(SuitePath(folder, root), contents)
    file = str(reader.folder / STREAM_FILE)
    try:
        config = _match_folder_names(
            reader, parse_table(StreamFile, read_toml(folder / STREAM_FILE, root), file)
        )
    except UnsupportedError as error:
        return [replace(_empty_workload(reader, None), unsupported_reason=error.reason)]
    workload = _empty_workload(reader, config.metadata.get("name"))
    try:
        _require_runnable(config, file)
        sandbox = _read_sandbox(reader, config, file)
        ignored = list(_ignored_settings(reader, config))
    except UnsupportedError as error:
        return [replace(workload, unsupported_reason=error.reason)]
    arrivals = sorted(config.arrivals, key=lambda it: it.arrive_wall_time)
    workload = replace(
        workload,
        releases=tuple(Release(it.task_id, it.arrive_wall_time) for it in arrivals),
        time_limit=_time_limit(reader, config, workload.tier),
        machine=_machine_size(reader, sandbox.environment),
    )
    notes = (*unknown_key_notes(config), *reader.notes, *ignored)
    without_size = replace(sandbox.environment, millicores=None, memory_bytes=None, storage_bytes=None)
    tasks = [
        _read_task_or_reason(reader, it.task_id, config, Container(without_size, sandbox.user))
        for it in arrivals
    ]
    return [replace(workload, notes=notes), *tasks]


def _match_folder_names(reader: TaskReader, config: StreamFile) -> StreamFile:
    """Respell each task id like its folder. macOS and editors encode accented letters differently."""
    folders = {normalize("NFC", name): name for name in (reader.folder / "tasks").entries}
    arrivals = [
        it.model_copy(update={"task_id": folders.get(normalize("NFC", it.task_id), it.task_id)})
        for it in config.arrivals
    ]
    return config.model_copy(update={"arrivals": arrivals})


def _read_task_or_reason(
    reader: TaskReader, name: str, config: StreamFile, sandbox: Container
) -> Task | UnsupportedTask:
    if not (reader.folder / "tasks" / name).exists:
        return UnsupportedTask(
            name, f"tasks/{name}/ is missing beside the {STREAM_FILE} that schedules it; add it"
        )
    try:
        return _read_task(TaskReader(reader.folder, reader.contents), name, config, sandbox)
    except UnsupportedError as error:
        return UnsupportedTask(name, error.reason)


def _empty_workload(reader: TaskReader, declared_name: object) -> SuiteWorkload:
    """Return an empty workload with a valid name, and a tier inferred from its parent folder or its name."""
    folder = Path(reader.folder)
    name = (
        declared_name.strip()
        if isinstance(declared_name, str) and declared_name.strip()
        else escape_non_utf8(folder.name)
    )
    if slug(name) != name:
        reader.note(f"its name, {one_line(name, 100)!r}, is not valid as a label, so this one stands in")
    parent = escape_non_utf8(folder.parent.name)
    if tier := _TIER.fullmatch(parent.lower()) or _TIER.search(name.lower()):
        return SuiteWorkload(slug(name), "heavy-plus" if tier[1].endswith("plus") else tier[1])
    return SuiteWorkload(slug(name), slug(parent if reader.root in folder.parent.parents else name))


def _require_runnable(config: StreamFile, file: str) -> None:
    require_runnable(config.environment, f"{file}: environment")
    if config.serial or config.session.serial:
        raise UnsupportedError(
            f"{file}: serial makes each release wait for the task before, and here they go by the clock; "
            "remove it, release every task at 0 and use the Sequential policy"
        )
    if config.verifier.mode == "separate" or config.verifier.collect:
        raise UnsupportedError(
            f"{file}: verifier has an environment or collect hooks, which a workload cannot have; "
            "remove them, and use grading.mode and grading.artifacts in the run"
        )


def _read_sandbox(reader: TaskReader, config: StreamFile, file: str) -> Container:
    table, folder = config.environment, reader.folder / "environment"
    environment, user, services = read_container(
        reader, table, folder, table.docker_image, uploads_folder=False
    )
    if services:
        raise UnsupportedError(
            f"{folder / COMPOSE_FILE} has services, and a workload is one container; "
            "start them from the image's entrypoint"
        )
    require_own_workdir(environment, f"{file}: environment")
    if folder.exists and not has_definition(folder):
        reader.note("environment/ has no Dockerfile and no effect: the image must hold the tasks' inputs")
    return Container(replace(environment, workdir=environment.workdir or WORKDIR), user)


def _time_limit(reader: TaskReader, config: StreamFile, tier: str) -> float | None:
    limits = [it for it in (config.session.max_wall_sec, config.agent.timeout_sec) if it]
    if limits and min(limits) <= MAX_DURATION_HOURS * 3600:
        return min(limits)
    if limits:
        reader.note(
            f"its own time limit is over {MAX_DURATION_HOURS}h, the longest allowed, and has no effect"
        )
    return PAPER_TIME_LIMITS.get(tier)


def _machine_size(reader: TaskReader, environment: Environment) -> Size | None:
    millicores, memory = environment.millicores, environment.memory_bytes
    if not (millicores or memory):
        return None
    if not (millicores and memory):
        reader.note(f"environment has no {'memory_mb' if millicores else 'cpus'}, so the paper's is used")
    return Size(millicores or PAPER_MACHINE.millicores, memory or PAPER_MACHINE.memory_bytes)


def _ignored_settings(reader: TaskReader, config: StreamFile) -> Iterator[str]:
    """Yield a note for each part of the workload that has no effect here."""
    if config.session.max_steps is not None:
        yield "session.max_steps has no effect; to limit turns, set budget.perTask.turns in the run"
    if any(arrival.deadline_sec is not None for arrival in config.arrivals):
        yield "deadline_sec has no effect, as in AOS-Bench"
    if config.environment.storage_mb:
        yield "environment.storage_mb has no effect; set machine.storage in the run"
    names = {name for name in (reader.folder / "tasks").entries if not name.startswith(".")}
    if unused := sorted(names - SKIPPED_NAMES - {arrival.task_id for arrival in config.arrivals}):
        yield f"no arrival names these in tasks/, so they do not run: {one_line(', '.join(unused), 200)}"


def _read_task(reader: TaskReader, name: str, config: StreamFile, sandbox: Container) -> Task:
    """Read tasks/NAME of the workload whose folder `reader` is in.

    The result must not mention the workload, so that the same task in two workloads compares equal.
    """
    folder = reader.folder / "tasks" / name
    if (folder / "task.toml").exists:
        reader.note(f"its task.toml has no effect: a workload's tasks take their settings from {STREAM_FILE}")
    if (folder / "environment").exists:
        reader.note("its environment/ has no effect: a workload's image holds the inputs of all its tasks")
    step = Step(
        instruction=reader.instruction(folder),
        grader=_read_grader(reader, name, config, sandbox),
        user=config.agent.user or sandbox.user,
        network=network(config.agent, sandbox.environment.network),
        solution=_read_solution(reader, name, config),
        artifacts=with_artifacts_folder([]),
    )
    task = Task(name, sandbox.environment, (step,), notes=tuple(reader.notes))
    return with_tools(task, config.environment, f"{STREAM_FILE}: environment")


def _read_grader(reader: TaskReader, name: str, config: StreamFile, sandbox: Container) -> Grader:
    source = reader.folder / "tasks" / name / "tests"
    reader.validate_script(source / TEST_SCRIPT)
    tests, rewards = f"{TESTS_FOLDER}/{name}", f"{REWARD_FOLDER}/{name}"
    harness_env = {"AOS_TASK_ID": name, "AOS_TESTS_DIR": tests, "AOS_REWARD_DIR": rewards}
    return Grader(
        timeout=config.verifier.timeout_sec or GRADER_TIMEOUT,
        uploads=(Upload(tests, read_files(source, reader.root, reader.contents, entry_point=TEST_SCRIPT)),),
        command=f"exec bash {shlex.quote(f'{tests}/{TEST_SCRIPT}')}",
        reward_folders=(rewards, REWARD_FOLDER),
        user=config.verifier.user or sandbox.user,
        env=variables(reader, config.verifier.env, harness_env),
        network=network(config.verifier, sandbox.environment.network),
    )


def _read_solution(reader: TaskReader, name: str, config: StreamFile) -> Solution | None:
    """Read the task's solution. A workload has two copies, and AOS-Bench's oracle agent runs the first."""
    sources = (reader.folder / "solution" / "tasks" / name, reader.folder / "tasks" / name / "solution")
    source = next((it for it in sources if (it / SOLUTION_SCRIPT).exists), None)
    if source is None:
        if any(it.exists for it in sources):
            reader.note(f"solution/ has no {SOLUTION_SCRIPT}, so the reference agent has nothing to run")
        return None
    reader.validate_script(source / SOLUTION_SCRIPT)
    folder = f"{SOLUTION_FOLDER}/tasks/{name}"
    files = read_files(source, reader.root, reader.contents, entry_point=SOLUTION_SCRIPT)
    harness_env = {"AOS_TASK_ID": name}
    if any(file.path.startswith(f"{GROUND_TRUTH}/") for file in files):
        harness_env["AOS_GT_DIR"] = f"{folder}/{GROUND_TRUTH}"
    return Solution(
        files, folder, interpreter="bash", env=variables(reader, config.solution.env, harness_env)
    )
