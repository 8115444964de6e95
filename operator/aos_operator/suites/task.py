"""The one Task model. File contents are kept apart from it, by digest, so that they can be streamed."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct, field

DEFAULT_IMAGE = "aos-operator/sandbox:local"
SOLUTION_SCRIPT = "solve.sh"
TEST_SCRIPT = "test.sh"

ROOT_USERS = ("root", "0")

TESTS_FOLDER = "/tests"
SOLUTION_FOLDER = "/solution"
REWARD_FOLDER = "/logs/verifier"
ARTIFACTS_FOLDER = "/logs/artifacts"
# The harness empties or mounts these, so an input there would vanish and an output could forge a grade.
HARNESS_FOLDERS = ("/aos", TESTS_FOLDER, SOLUTION_FOLDER, REWARD_FOLDER)


def find_overlapping_harness_folder(path: PurePosixPath) -> str | None:
    """One that holds the path, or that the path holds."""
    return next(
        (it for it in HARNESS_FOLDERS if path.is_relative_to(it) or PurePosixPath(it).is_relative_to(path)),
        None,
    )


def built_image_name(repository: str, digest: str) -> str:
    """Named by the content of its Dockerfile's folder, so a run finds it without being told of it."""
    return f"{repository}:{digest.removeprefix('sha256:')[:32]}"


class StoredStruct(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Fields at their default are not written, so a new field leaves existing digests as they are."""


class File(StoredStruct, frozen=True):
    path: str  # relative
    digest: str
    size: int
    executable: bool = False


class Upload(StoredStruct, frozen=True):
    """What to copy into a folder of the sandbox. A relative folder is under the working directory."""

    folder: str
    files: tuple[File, ...] = ()
    data: str = ""  # a folder of suite.data, whose content is copied too
    data_is_optional: bool = False


class Hook(StoredStruct, frozen=True):
    """Shell text of the task's own, run in its working directory with its variables."""

    script: str
    timeout: float
    user: str | None = None
    files: tuple[File, ...] = ()  # read-only in the folder $AOS_FILES, for as long as it runs


class HealthCheck(StoredStruct, frozen=True):
    """As Docker's: failures within `start_period` do not count towards `retries`."""

    command: str
    interval: float = 5
    timeout: float = 30
    start_period: float = 0
    start_interval: float = 5
    retries: int = 3


class Artifact(StoredStruct, frozen=True):
    """A file or folder that is kept when the agent has ended."""

    source: str  # absolute, or relative to the working directory
    exclude: tuple[str, ...] = ()  # globs, as tar's --exclude takes them
    destination: str = ""  # its place in an exported trial, if not its own path


class Network(StoredStruct, frozen=True):
    """A task that has one of these asks to reach these hosts and no others."""

    hosts: tuple[str, ...] = ()


class Environment(StoredStruct, frozen=True):
    """A container. What is None comes from suite.defaults."""

    image: str | None = None
    build: str | None = None  # the digest of the folder that holds its Dockerfile
    workdir: str | None = None
    millicores: int | None = None
    memory_bytes: int | None = None
    storage_bytes: int | None = None
    gpus: int = 0
    gpu_types: tuple[str, ...] = ()  # any of these will do
    env: dict[str, str] = {}  # here and elsewhere, a value may hold ${NAME} or ${NAME:-default}
    inputs: tuple[Upload, ...] = ()
    health_check: HealthCheck | None = None
    network: Network | None = None


class Checks(StoredStruct, frozen=True):
    """Declarative checks. The proctor runs them, so their references never enter a sandbox."""

    specs: tuple[dict[str, Any], ...]  # each an api.checks.Check
    references: tuple[File, ...] = ()
    probes: tuple[Hook, ...] = ()  # one for each probe among the specs, in their order
    asks_judge: bool = False


class Grader(StoredStruct, frozen=True):
    """A command that writes a reward file, or checks."""

    timeout: float
    uploads: tuple[Upload, ...] = ()  # each replaces its folder; with none, the image holds the tests
    command: str = f"exec {TESTS_FOLDER}/{TEST_SCRIPT}"
    reward_folders: tuple[str, ...] = (REWARD_FOLDER,)  # the first that holds a reward file counts
    exit_code_counts: bool = False  # with no reward file, exit 0 earns 1 and anything else 0
    user: str | None = None
    env: dict[str, str] = {}
    network: Network | None = None
    checks: Checks | None = None  # in place of the command


class Solution(StoredStruct, frozen=True):
    files: tuple[File, ...]  # SOLUTION_SCRIPT and what it needs
    folder: str | None = None  # where it must be, if its format says
    interpreter: str = ""  # if it is not to be run directly
    env: dict[str, str] = {}


class Step(StoredStruct, frozen=True):
    """One run of the agent, and its grading. Most tasks have one."""

    instruction: str
    grader: Grader
    name: str = ""
    timeout: float | None = None
    user: str | None = None  # the agent's
    network: Network | None = None  # the agent's
    solution: Solution | None = None
    # Before the agent, in this order.
    inputs: tuple[Upload, ...] = ()
    setup: Hook | None = None
    setup_prints_instruction: bool = False  # all of its output then replaces `instruction`
    health_check: HealthCheck | None = None
    # After the agent, in this order.
    collect: tuple[Hook, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    # By key of the reward file. If a reward is below its minimum, no later step runs.
    min_rewards: dict[str, float] = field(default_factory=dict, name="leastRewards")

    @property
    def declares_outputs(self) -> bool:
        return any(artifact.source != ARTIFACTS_FOLDER for artifact in self.artifacts)


class StepRule(StrEnum):
    MEAN = "mean"
    FINAL = "final"


class Task(StoredStruct, frozen=True):
    id: str
    environment: Environment
    steps: tuple[Step, ...]
    step_rule: StepRule = StepRule.MEAN
    keeps_processes: bool = False  # what the agent left running is still there for the grader
    is_graded_separately: bool = False
    grader_environment: Environment | None = None  # of that pod, if it is not like the agent's
    tags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what of its definition is treated otherwise than by its own harness

    @property
    def environments(self) -> tuple[Environment, ...]:
        return (self.environment, *([self.grader_environment] if self.grader_environment else []))

    def uploads(self) -> Iterator[Upload]:
        for environment in self.environments:
            yield from environment.inputs
        for step in self.steps:
            yield from step.inputs + step.grader.uploads

    def files(self) -> Iterator[File]:
        """All but those of its solutions."""
        for upload in self.uploads():
            yield from upload.files
        for step in self.steps:
            checks = step.grader.checks
            yield from checks.references if checks else ()
            for hook in (step.setup, *step.collect, *(checks.probes if checks else ())):
                yield from hook.files if hook else ()
