"""tasks/ID/ of a workload, as a Task."""

import shlex

from aos_operator.suites.aos_bench.config import STREAM_FILE, StreamFile
from aos_operator.suites.files import read_files
from aos_operator.suites.harbor.environment import Container, closing_paragraph, network, variables
from aos_operator.suites.harbor.outputs import with_artifacts_folder
from aos_operator.suites.reading import Reading
from aos_operator.suites.task import (
    REWARD_FOLDER,
    SOLUTION_FOLDER,
    SOLUTION_SCRIPT,
    TEST_SCRIPT,
    TESTS_FOLDER,
    Grader,
    Solution,
    Step,
    Task,
    Upload,
)

GRADER_TIMEOUT = 1800.0
GROUND_TRUTH = ".gt"


def read_task(reading: Reading, name: str, config: StreamFile, sandbox: Container) -> Task:
    """`reading` is of the workload's folder. Nothing here names it, so that equal tasks come out equal."""
    folder = reading.folder / "tasks" / name
    if (folder / "task.toml").exists:
        reading.note(
            f"its task.toml has no effect: a workload's tasks take their settings from {STREAM_FILE}"
        )
    if (folder / "environment").exists:
        reading.note("its environment/ has no effect: a workload's image holds the inputs of all its tasks")
    step = Step(
        instruction=reading.instruction(folder) + closing_paragraph(reading, config.environment),
        grader=_grader(reading, name, config, sandbox),
        user=config.agent.user or sandbox.user,
        network=network(config.agent, sandbox.environment.network),
        solution=_solution(reading, name, config),
        artifacts=with_artifacts_folder([]),
    )
    return Task(name, sandbox.environment, (step,), notes=tuple(reading.notes))


def _grader(reading: Reading, name: str, config: StreamFile, sandbox: Container) -> Grader:
    source = reading.folder / "tasks" / name / "tests"
    reading.require_sound(source / TEST_SCRIPT)
    tests, rewards = f"{TESTS_FOLDER}/{name}", f"{REWARD_FOLDER}/{name}"
    own = {"AOS_TASK_ID": name, "AOS_TESTS_DIR": tests, "AOS_REWARD_DIR": rewards}
    return Grader(
        timeout=config.verifier.timeout_sec or GRADER_TIMEOUT,
        uploads=(Upload(tests, read_files(source, reading.root, reading.contents, entry_point=TEST_SCRIPT)),),
        command=f"exec bash {shlex.quote(f'{tests}/{TEST_SCRIPT}')}",
        reward_folders=(rewards, REWARD_FOLDER),
        user=config.verifier.user or sandbox.user,
        env=variables(reading, config.verifier.env, own),
        network=network(config.verifier, sandbox.environment.network),
    )


def _solution(reading: Reading, name: str, config: StreamFile) -> Solution | None:
    """A workload holds two copies, and AOS-Bench's oracle runs the first."""
    sources = (reading.folder / "solution" / "tasks" / name, reading.folder / "tasks" / name / "solution")
    source = next((it for it in sources if (it / SOLUTION_SCRIPT).exists), None)
    if source is None:
        if any(it.exists for it in sources):
            reading.note(f"solution/ has no {SOLUTION_SCRIPT}, so the reference agent has nothing to run")
        return None
    reading.require_sound(source / SOLUTION_SCRIPT)
    folder = f"{SOLUTION_FOLDER}/tasks/{name}"
    files = read_files(source, reading.root, reading.contents, entry_point=SOLUTION_SCRIPT)
    own = {"AOS_TASK_ID": name}
    if any(file.path.startswith(f"{GROUND_TRUTH}/") for file in files):
        own["AOS_GT_DIR"] = f"{folder}/{GROUND_TRUTH}"
    return Solution(files, folder, interpreter="bash", env=variables(reading, config.solution.env, own))
