"""spec.suite: where a run's tasks come from."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field, StrictBool, StrictFloat

from aos_operator.api.checks import CheckList
from aos_operator.api.model import Model, Rule
from aos_operator.api.names import ObjectName, TaskId
from aos_operator.api.units import Bytes, Cpu, Duration

MAX_INLINE_TASKS = 1000
BUILT_REPOSITORY = "aos-operator/task"

Text = Annotated[str, Field(max_length=256 * 1024)]
Script = Annotated[Text, Field(min_length=1)]
Image = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^\S*$")]
Globs = Annotated[list[TaskId], Field(max_length=1000)]
SandboxPaths = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00\n]*$")]], Field(max_length=64)
]
RelativePath = Annotated[str, Field(max_length=1024, pattern=r"^[^/\x00][^\x00]*$")]


class BuiltinSuite(StrEnum):
    STARTER = "starter"
    TINY = "tiny"


class TaskResources(Model):
    """What the task reserves of a Quota machine, and its limit there."""

    cpu: Cpu | None = None
    """Default: 1, or the machine's CPU if that is less."""
    memory: Bytes | None = None
    """Default: 1Gi, or the machine's memory if that is less."""


class InlineTask(Model):
    """A task written out in the run."""

    id: TaskId
    """Any text without control characters, unique in the suite."""
    instruction: Script
    """What the agent is asked to do."""
    test: Script | None = None
    """Shell text that grades the work, run after the agent has stopped. The reward is what it writes to
    /logs/verifier/reward.txt or reward.json, else 1 if it exits 0 and 0 if not."""
    checks: CheckList | None = None
    """In place of test: declarative checks, weighted for partial credit."""
    references: Annotated[dict[str, Text], Field(max_length=256)] = {}
    """Files by name, for checks to compare with. They never enter the sandbox."""
    artifacts: SandboxPaths = []
    """Files and folders to keep, and to copy into the grader's pod under grading.mode: Separate."""
    tags: Annotated[list[TaskId], Field(max_length=64)] = []
    """Free text, for suite.select."""
    solution: Script | None = None
    """Shell text that solves the task. Only the reference agent gets it."""
    image: Image | None = None
    """Any image with /bin/sh. Default: suite.defaults.image, else the chart's sandbox.defaultImage."""
    workdir: Annotated[str, Field(max_length=1024, pattern=r"^/[^\x00]*$")] | None = None
    """The absolute path at which the agent and the test start. Default: the image's own."""
    files: Annotated[dict[str, Text], Field(max_length=256)] = {}
    """Input files by absolute path, written when the task starts."""
    resources: TaskResources = TaskResources()
    """What the task reserves of a Quota machine, and its limit there. suite.defaults.resources fills in
    what is left out."""
    timeout: Duration | None = None
    """How long the agent may work on this task. Default: until the trial's time limit. It does not
    apply under policy Agent."""
    test_timeout: Duration = "10m"
    """How long the test or the checks may take before the grade is GraderError."""


class GitSource(Model):
    """A public repository, on a host that the chart allows."""

    url: Annotated[str, Field(max_length=1024, pattern="^https?://[^/?#@ ]+/[^?# ]+$")]
    """Its address, with no password. It must be HTTPS, unless the chart allows the host with http://."""
    ref: Annotated[str, Field(max_length=256, pattern=r"^[^-\s\x00][^\s\x00]*$")] | None = None
    """A branch, a tag or a commit. Default: the default branch. status.suiteCommit shows what it was."""
    path: RelativePath | None = None
    """The suite's folder within it. Default: all of it."""


class Selection(Model):
    """Which of the suite's tasks to run. In a glob, * matches any text and ? any character."""

    tasks: Globs = []
    """Globs. A task's id must match one. Default: any id."""
    tags: Globs = []
    """Globs. One of a task's tags must match one. Default: any task."""
    exclude: Globs = []
    """Globs of ids to leave out."""
    workloads: Globs = []
    """Globs. The name or the tier of a suite's own workload must match one. Default: all of them."""


class Defaults(Model):
    """For what the suite's own files leave out."""

    image: Image | None = None
    """For tasks with neither an image nor a Dockerfile."""
    resources: TaskResources = TaskResources()
    """For tasks and separate graders that give no cpu, or no memory, of their own."""


class Overrides(Model):
    """In place of what the suite's own files ask for. Scores may then differ from the suite's own."""

    cpu: Cpu | None = None
    """Of every task and every separate grader."""
    memory: Bytes | None = None
    """Of every task and every separate grader."""
    time_limit: Duration | None = None
    """Of the suite's own workloads. Default: the workload's own, else the
    AOS-Bench paper's limit for the tier, else 150m."""


class BuiltImages(Model):
    """Where `aosctl suite build` has put the images of tasks that have a Dockerfile."""

    repository: Image = BUILT_REPOSITORY
    """What was given to --push. The default is that of images loaded into the embedded cluster."""
    all: StrictBool = False
    """Use them for tasks that also name an image, as --all builds them."""


class DataSource(Model):
    """Your copy of data that the suite needs and does not hold. Only proctors mount it, read-only."""

    claim_name: ObjectName
    """A PersistentVolumeClaim in the run's namespace."""
    path: RelativePath | None = None
    """The data's folder on that volume. Default: its root."""


class SuiteSource(Model):
    """The tasks. Give exactly one of builtin, tasks, git and digest."""

    builtin: BuiltinSuite | None = None
    """A suite that ships with the operator. tiny is easy enough for a small open model."""
    tasks: Annotated[list[InlineTask], Field(min_length=1, max_length=MAX_INLINE_TASKS)] | None = None
    """Tasks written out here."""
    git: GitSource | None = None
    digest: Annotated[str, Field(max_length=71, pattern="^sha256:[0-9a-f]{64}$")] | None = None
    """A suite in the store, as `aosctl suite push` prints it or an earlier run's status shows it."""
    select: Selection | None = None
    defaults: Defaults | None = None
    overrides: Overrides | None = None
    built: BuiltImages | None = None
    data: DataSource | None = None
    time_scale: Annotated[StrictFloat, Field(ge=0.0001, le=10)] | None = None
    """Multiplies the release times and time limits of the suite's own workloads, but not
    defaults.timeLimit."""

    rules = (
        Rule(
            "give exactly one of builtin, tasks, git and digest",
            "[has(self.builtin), has(self.tasks), has(self.git), has(self.digest)].exists_one(it, it)",
            lambda suite: [suite.builtin, suite.tasks, suite.git, suite.digest].count(None) == 3,
        ),
    )
