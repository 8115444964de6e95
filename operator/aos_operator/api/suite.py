"""Defines `spec.suite` of a BenchmarkRun: where the run's tasks come from."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field, StrictBool, StrictFloat, StrictInt

from aos_operator.api.checks import CheckList
from aos_operator.api.model import Model, Rule
from aos_operator.api.names import ObjectName, TaskId
from aos_operator.api.units import Bytes, Cpu, Duration

MAX_INLINE_TASKS = 1000
MIN_SCREEN_PIXELS, MAX_SCREEN_PIXELS = 200, 4096  # along each side
MAX_DESKTOP_PROGRAMS = 16
BUILT_REPOSITORY = "aos-operator/task"

Text = Annotated[str, Field(max_length=256 * 1024)]
Script = Annotated[Text, Field(min_length=1)]
Image = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^\S*$")]
Pixels = Annotated[StrictInt, Field(ge=MIN_SCREEN_PIXELS, le=MAX_SCREEN_PIXELS)]
Globs = Annotated[list[TaskId], Field(max_length=1000)]
SandboxPaths = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00\n]*$")]], Field(max_length=64)
]
RelativePath = Annotated[str, Field(max_length=1024, pattern=r"^[^/\x00][^\x00]*$")]


class BuiltinSuite(StrEnum):
    STARTER = "starter"
    TINY = "tiny"
    DESKTOP = "desktop"


class TaskResources(Model):
    """The CPU and memory that a task reserves on a Quota machine. They are also the task's limits."""

    cpu: Cpu | None = None
    """The task's CPU, such as 2, 0.5 or 500m. The default is 1, or the machine's CPU if that is less."""
    memory: Bytes | None = None
    """The task's memory. The default is 1Gi, or the machine's memory if that is less."""


class TaskDesktop(Model):
    """A Linux desktop, which the agent sees and drives with the tools of the MCP server `cua`. The task's
    image must have Xvfb, TigerVNC's server, or Xorg with its dummy driver."""

    width: Pixels = 1024
    """The screen's width in pixels."""
    height: Pixels = 768
    """The screen's height in pixels."""
    programs: Annotated[list[Script], Field(max_length=MAX_DESKTOP_PROGRAMS)] = []
    """Shell commands that are started in turn, as the agent's user, before the task's time begins. Each must
    open a window."""


class InlineTask(Model):
    """A task that is defined in the run itself."""

    id: TaskId
    """The task's id, which must be unique within the suite. It may be any text without control characters."""
    instruction: Script
    """What the agent is asked to do."""
    test: Script | None = None
    """A shell script that grades the work after the agent has stopped. The reward is the number that it
    writes to /logs/verifier/reward.txt or reward.json. If it writes neither, the reward is 1 if it exits
    with 0, and 0 otherwise."""
    checks: CheckList | None = None
    """Declarative checks that grade the work, with weights for partial credit. Use them instead of `test`."""
    references: Annotated[dict[str, Text], Field(max_length=256)] = {}
    """Reference files that checks compare the output with, as a map from name to content. They never enter
    the sandbox."""
    artifacts: SandboxPaths = []
    """Files and folders to store after the agent has stopped. If `grading.mode` is `Separate`, they are
    also copied into the grader's pod."""
    tags: Annotated[list[TaskId], Field(max_length=64)] = []
    """Free-text tags by which `suite.select` can select the task."""
    solution: Script | None = None
    """A shell script that solves the task. Only the reference agent receives it."""
    image: Image | None = None
    """The task's container image. A script without #! needs /bin/sh there. The default is
    `suite.defaults.image`, or else the Helm value `sandbox.defaultImage`, or with a desktop
    `sandbox.desktopImage`."""
    workdir: Annotated[str, Field(max_length=1024, pattern=r"^/[^\x00]*$")] | None = None
    """The absolute path of the directory in which the agent and the test start. The default is the image's
    working directory."""
    files: Annotated[dict[str, Text], Field(max_length=256)] = {}
    """Input files that are written when the task starts, as a map from absolute path to content."""
    desktop: TaskDesktop | None = None
    resources: TaskResources = TaskResources()
    """The CPU and memory that the task reserves on a Quota machine. They are also the task's limits. A
    value that is omitted comes from `suite.defaults.resources`."""
    timeout: Duration | None = None
    """How long the agent may work on this task. By default it may work until the trial's time limit. The
    timeout does not apply to an agent that claims tasks from the dispatcher and does them itself."""
    test_timeout: Duration = "10m"
    """How long the test or the checks may take. If they take longer, the grade is GraderError."""


class GitSource(Model):
    """A public Git repository that contains the suite. The Helm chart must allow its host. Submodules, Git
    LFS and redirects to other hosts are rejected, so push a checkout of such a repository instead."""

    url: Annotated[str, Field(max_length=1024, pattern="^https?://[^/?#@ ]+/[^?# ]+$")]
    """The repository's URL, without a password. It must use HTTPS, unless the Helm chart allows the host
    with http://."""
    ref: Annotated[str, Field(max_length=256, pattern=r"^[^-\s\x00][^\s\x00]*$")] | None = None
    """The branch, tag or commit to read. The default is the repository's default branch.
    `status.suiteCommit` shows the commit that was used."""
    path: RelativePath | None = None
    """The suite's folder, or its .jsonl file of trajectories, within the repository. The default is the whole
    repository."""


class Selection(Model):
    """Which of the suite's tasks to run. In a glob, * matches any text and ? matches any one character. A
    glob that matches nothing is an error."""

    tasks: Globs = []
    """Globs for task ids. A task is selected only if its id matches one of them. By default every id
    matches."""
    tags: Globs = []
    """Globs for tags. A task is selected only if one of its tags matches one of them. By default tags are
    ignored."""
    exclude: Globs = []
    """Globs for the ids of tasks that are not run."""
    workloads: Globs = []
    """Globs for the suite's own workloads. A workload is selected only if its name or its tier matches one
    of them. By default every workload is selected."""


class Defaults(Model):
    """Values for the settings that the suite's own files omit."""

    image: Image | None = None
    """The image for tasks that have neither an image nor a Dockerfile."""
    resources: TaskResources = TaskResources()
    """The CPU and memory for tasks and separate graders that do not set their own."""


class Overrides(Model):
    """Values that replace what the suite's own files ask for. With overrides, scores may differ from those
    of the unchanged suite."""

    cpu: Cpu | None = None
    """The CPU of every task and every separate grader."""
    memory: Bytes | None = None
    """The memory of every task and every separate grader."""
    time_limit: Duration | None = None
    """The time limit of the suite's own workloads. The default is the workload's own limit, or else the
    AOS-Bench paper's limit for the tier, or else the same default as for `workloads[].timeLimit`."""


class BuiltImages(Model):
    """Where `aosctl suite build` put the images of the tasks that have a Dockerfile."""

    repository: Image = BUILT_REPOSITORY
    """The repository that was given to `--push`. The default is the repository of images that were loaded
    into the embedded cluster."""
    all: StrictBool = False
    """If true, the built images are also used for tasks that name an image as well as having a Dockerfile.
    Build those with `--all`."""


class DataSource(Model):
    """Your copy of data that the suite needs but does not contain. Only proctors mount it, and they mount
    it read-only."""

    claim_name: ObjectName
    """The name of a PersistentVolumeClaim in the run's namespace."""
    path: RelativePath | None = None
    """The folder on that volume that contains the data. The default is the volume's root."""


class SuiteSource(Model):
    """The suite of tasks. Give exactly one of `builtin`, `tasks`, `git` and `digest`."""

    builtin: BuiltinSuite | None = None
    """A suite that ships with the operator. The `tiny` suite is easy enough for a small open model. The
    `desktop` suite needs the image aos-operator/desktop:local, which `aosctl run` builds for the embedded
    cluster, and `aosctl install --desktop` for any other. Your own tasks can name it too, or build on it."""
    tasks: Annotated[list[InlineTask], Field(min_length=1, max_length=MAX_INLINE_TASKS)] | None = None
    """Tasks that are defined in the run itself."""
    git: GitSource | None = None
    digest: Annotated[str, Field(max_length=71, pattern="^sha256:[0-9a-f]{64}$")] | None = None
    """The digest of a suite in the store. `aosctl suite push` prints it, and an earlier run's
    `status.suiteDigest` shows it."""
    select: Selection | None = None
    defaults: Defaults | None = None
    overrides: Overrides | None = None
    built: BuiltImages | None = None
    data: DataSource | None = None
    time_scale: Annotated[StrictFloat, Field(ge=0.0001, le=10)] | None = None
    """A factor by which the release times and time limits of the suite's own workloads are multiplied. It
    does not apply to `overrides.timeLimit`."""

    rules = (
        Rule(
            "give exactly one of builtin, tasks, git and digest",
            "[has(self.builtin), has(self.tasks), has(self.git), has(self.digest)].exists_one(it, it)",
            lambda suite: [suite.builtin, suite.tasks, suite.git, suite.digest].count(None) == 3,
        ),
    )
