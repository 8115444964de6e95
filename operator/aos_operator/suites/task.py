"""Defines Task, the model into which every task format is read, and which the proctor runs.

A task refers to its files by digest. Their contents are stored separately, so that they can be streamed.
"""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct, field

DEFAULT_IMAGE = "aos-operator/sandbox:local"
DESKTOP_IMAGE = "aos-operator/desktop:local"
SOLUTION_SCRIPT = "solve.sh"
TEST_SCRIPT = "test.sh"

MAIN_SERVICE = "main"  # the name by which services know the agent's container
MAX_SERVICES = 8  # for each task
DESKTOP_SERVER = "cua"  # the name of the MCP server that drives a desktop

ROOT_USERS = ("root", "0")

SUPERVISOR_FOLDER = "/aos"
DESKTOP_PROGRAM = f"{SUPERVISOR_FOLDER}/bin/cua"  # the MCP server, which a script can call too
TESTS_FOLDER = "/tests"
SOLUTION_FOLDER = "/solution"
REWARD_FOLDER = "/logs/verifier"
ARTIFACTS_FOLDER = "/logs/artifacts"
AGENT_LOG_FOLDER = "/logs/agent"
TRAJECTORY_FILE = f"{AGENT_LOG_FOLDER}/trajectory.json"
LOG_FOLDERS = (AGENT_LOG_FOLDER, ARTIFACTS_FOLDER, REWARD_FOLDER)
# The harness empties or mounts these folders, so an input there would vanish and an output could forge a
# grade.
HARNESS_FOLDERS = (SUPERVISOR_FOLDER, TESTS_FOLDER, REWARD_FOLDER)


def find_overlapping_harness_folder(path: PurePosixPath) -> str | None:
    """Return the harness folder that contains the path or lies inside it, if there is one."""
    return next(
        (it for it in HARNESS_FOLDERS if path.is_relative_to(it) or PurePosixPath(it).is_relative_to(path)),
        None,
    )


def built_image_name(repository: str, digest: str) -> str:
    """Name an image after the digest of its build context, so that a run can work out the name by itself."""
    return f"{repository}:{digest.removeprefix('sha256:')[:32]}"


class StoredStruct(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Fields with default values are not encoded, so adding a field does not change existing digests."""


class File(StoredStruct, frozen=True):
    path: str  # relative to the folder into which the file is copied
    digest: str
    size: int
    executable: bool = False


class Upload(StoredStruct, frozen=True):
    """Files to copy into a folder of the sandbox. A relative folder is under the working directory."""

    folder: str
    files: tuple[File, ...] = ()
    data: str = ""  # a folder on the suite.data volume whose content is copied too
    data_is_optional: bool = False


class Hook(StoredStruct, frozen=True):
    """A shell script that belongs to the task, and runs in its working directory with its variables."""

    script: str
    timeout: float
    user: str | None = None
    files: tuple[File, ...] = ()  # available in $AOS_FILES while the script runs
    service: str = ""  # for a collect hook: the service in whose container it runs


class HealthCheck(StoredStruct, frozen=True):
    """Works like Docker's HEALTHCHECK: failures during `start_period` do not count towards `retries`."""

    command: str
    interval: float = 5
    timeout: float = 30
    start_period: float = 0
    start_interval: float = 5
    retries: int = 3


class Artifact(StoredStruct, frozen=True):
    """A file or folder that is stored after the agent has ended."""

    source: str  # absolute, or relative to the working directory
    exclude: tuple[str, ...] = ()  # globs, as tar's --exclude takes them
    destination: str = ""  # its path in an exported trial, if that differs from `source`
    service: str = ""  # the service from whose container it is taken


class Network(StoredStruct, frozen=True):
    """Restricts egress to these hosts. Where a Network is None instead, there is no restriction."""

    hosts: tuple[str, ...] = ()


class ImageConfig(StoredStruct, frozen=True):
    """The parts of an image's configuration that Kubernetes applies but does not reveal."""

    entrypoint: tuple[str, ...] = ()
    user: str = ""  # NAME, UID, or either with :GROUP; empty for root
    sets_home: bool = False  # its ENV has HOME, which then holds for every user
    # Only a service uses these two.
    command: tuple[str, ...] = ()
    health_check: HealthCheck | None = None
    is_mountable: bool = False  # it is a bundle that has the agent at its root too


class Mount(StoredStruct, frozen=True):
    """A volume that several of a task's containers share. It starts with what an image has at its path."""

    volume: str
    path: str
    read_only: bool = False


class Condition(StrEnum):
    """What a service must have done before a container that depends on it starts."""

    STARTED = "started"
    HEALTHY = "healthy"
    COMPLETED = "completed"


class Environment(StoredStruct, frozen=True):
    """A container's image, size and inputs. An unset image, CPU or memory comes from `suite.defaults`."""

    image: str | None = None
    build: str | None = None  # the digest of the folder that holds its Dockerfile
    workdir: str | None = None
    millicores: int | None = None
    memory_bytes: int | None = None
    storage_bytes: int | None = None
    gpus: int = 0
    gpu_types: tuple[str, ...] = ()  # the acceptable types
    env: dict[str, str] = {}  # a value in any `env` may contain ${NAME} or ${NAME:-default}
    inputs: tuple[Upload, ...] = ()
    health_check: HealthCheck | None = None
    network: Network | None = None
    mounts: tuple[Mount, ...] = ()
    depends_on: dict[str, Condition] = {}  # by the name of a service, or MAIN_SERVICE
    hostnames: tuple[str, ...] = ()  # by which the task's other containers reach it, besides its name
    ports: tuple[int, ...] = ()  # on which it is known to listen
    # Planning sets these two, so they are no part of a suite's digest.
    image_config: ImageConfig | None = None  # None if it could not be read
    uses_image_user: bool = False  # a command that names no user runs as the image's USER, not as root

    @property
    def default_user(self) -> str | None:
        """The user of a command that names none. None means root."""
        return self.image_config.user or None if self.uses_image_user and self.image_config else None


class Restart(StrEnum):
    """When a service whose command has exited is started again."""

    NEVER = "never"
    ON_FAILURE = "on-failure"
    ALWAYS = "always"


class Service(StoredStruct, frozen=True):
    """A container that runs beside the agent's, on the same loopback, from before the agent starts."""

    name: str
    environment: Environment
    # None means the image's own. As in Docker, an entrypoint discards the image's command.
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = None
    user: str | None = None
    ignores_image_health_check: bool = False
    restart: Restart = Restart.NEVER


class McpTransport(StrEnum):
    SSE = "sse"
    HTTP = "streamable-http"
    STDIO = "stdio"


class McpServer(StoredStruct, frozen=True):
    """An MCP server that the agent is told of. It has a `command` for stdio, and otherwise a `url`."""

    name: str
    transport: McpTransport
    url: str = ""
    command: str = ""
    args: tuple[str, ...] = ()


class Desktop(StoredStruct, frozen=True):
    """A screen in the agent's container, with the tools that drive it. It lasts while the agent works."""

    width: int = 1024
    height: int = 768
    programs: tuple[str, ...] = ()  # shell commands, each of which opens a window before the agent starts
    # If so, the task goes without where the agent, the machine or the image allows none.
    is_optional: bool = False


class Checks(StoredStruct, frozen=True):
    """Declarative checks. The proctor runs them, so their references never enter a sandbox."""

    specs: tuple[dict[str, Any], ...]  # each is an api.checks.Check as JSON
    references: tuple[File, ...] = ()
    probes: tuple[Hook, ...] = ()  # one for each probe among the specs, in their order
    asks_judge: bool = False


class Grader(StoredStruct, frozen=True):
    """How a step is graded: either by a command that writes a reward file, or by declarative checks."""

    timeout: float
    uploads: tuple[Upload, ...] = ()  # if empty, the tests are in the image
    command: str = f"exec {TESTS_FOLDER}/{TEST_SCRIPT}"
    reward_folders: tuple[str, ...] = (REWARD_FOLDER,)  # the first with a reward file is used
    exit_code_counts: bool = False  # without a reward file, exit code 0 earns 1 and any other earns 0
    user: str | None = None
    env: dict[str, str] = {}
    network: Network | None = None
    checks: Checks | None = None  # if set, the command is not run


class Solution(StoredStruct, frozen=True):
    """The task's own solution, which the reference agent runs."""

    files: tuple[File, ...]  # SOLUTION_SCRIPT and the files that it needs
    folder: str | None = None  # where the files must be placed, if the task's format requires it
    interpreter: str = ""  # empty if the script is executed directly
    env: dict[str, str] = {}
    names_folder: bool = False  # it looks for its other files in SOLUTION_FOLDER, wherever it is run from

    @property
    def files_at_fixed_paths(self) -> tuple[File, ...]:
        """The files that must be in SOLUTION_FOLDER."""
        return tuple(it for it in self.files if self.names_folder and it.path != SOLUTION_SCRIPT)


class Step(StoredStruct, frozen=True):
    """One run of the agent, followed by its grading. Most tasks have a single step."""

    instruction: str
    grader: Grader
    name: str = ""
    timeout: float | None = None
    user: str | None = None  # the user that runs the agent
    network: Network | None = None  # the agent's egress limit
    solution: Solution | None = None
    # These are applied before the agent starts, in this order.
    inputs: tuple[Upload, ...] = ()
    setup: Hook | None = None
    setup_prints_instruction: bool = False  # if true, the output of `setup` replaces `instruction`
    health_check: HealthCheck | None = None
    # These are applied after the agent has ended, in this order.
    collect: tuple[Hook, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    # By key of the reward file. If a reward is below its minimum, no later step runs.
    min_rewards: dict[str, float] = field(default_factory=dict, name="leastRewards")

    @property
    def declares_outputs(self) -> bool:
        """Whether the step has an artifact other than the folder that Harbor tasks always store."""
        return any(artifact.source != ARTIFACTS_FOLDER for artifact in self.artifacts)


class StepRule(StrEnum):
    """How the steps' rewards become the task's reward: their mean, or the last step's."""

    MEAN = "mean"
    FINAL = "final"


class Recording(StoredStruct, frozen=True):
    """A recorded conversation, which is replayed at a model server and needs no sandbox."""

    file: File  # a mlperf.conversation.Conversation as JSON
    conversation: str  # its id in the file
    requests: int
    scored_turns: int  # those for which the accuracy check has something to compare
    delay_seconds: float  # of all its turns
    has_system_prompt: bool
    pass_number: int = 1  # planning raises it for a conversation that a stream repeats


class Task(StoredStruct, frozen=True):
    id: str
    environment: Environment
    steps: tuple[Step, ...]
    step_rule: StepRule = StepRule.MEAN
    keeps_processes: bool = False  # if true, processes that the agent left are still running for the grader
    is_graded_separately: bool = False
    grader_environment: Environment | None = None  # for the separate grader, if it differs from the agent's
    tags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # where we treat the task differently from its original harness
    services: tuple[Service, ...] = ()
    mcp_servers: tuple[McpServer, ...] = ()
    skills_folder: str = ""  # a folder in the image, each of whose subfolders is a skill
    needs_trajectory: bool = False  # its grader reads the agent's trajectory from AGENT_LOG_FOLDER
    desktop: Desktop | None = None
    recording: Recording | None = None

    @property
    def needs_desktop(self) -> bool:
        return self.desktop is not None and not self.desktop.is_optional

    @property
    def environments(self) -> tuple[Environment, ...]:
        """The agent's, then a separate grader's, then the services'."""
        grader = [self.grader_environment] if self.grader_environment else []
        return (self.environment, *grader, *(it.environment for it in self.services))

    @property
    def service_environments(self) -> dict[str, Environment]:
        """The containers that run together, by the names that they know each other by."""
        return {it.name: it.environment for it in self.services} | {MAIN_SERVICE: self.environment}

    def agent_user(self, step: Step) -> str | None:
        """None means root."""
        return step.user or self.environment.default_user

    def uploads(self) -> Iterator[Upload]:
        for environment in self.environments:
            yield from environment.inputs
        for step in self.steps:
            yield from step.inputs + step.grader.uploads

    def files(self) -> Iterator[File]:
        """Yield the task's files, except for those of its solutions."""
        if self.recording:
            yield self.recording.file
        for upload in self.uploads():
            yield from upload.files
        for step in self.steps:
            checks = step.grader.checks
            yield from checks.references if checks else ()
            for hook in (step.setup, *step.collect, *(checks.probes if checks else ())):
                yield from hook.files if hook else ()
