"""spec.suite: where a run's tasks come from."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from aos_operator.api.model import Model, Rule
from aos_operator.api.names import TaskId
from aos_operator.api.units import Bytes, Cpu, Duration

MAX_INLINE_TASKS = 1000

Text = Annotated[str, Field(max_length=256 * 1024)]
Script = Annotated[Text, Field(min_length=1)]
Image = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^\S*$")]


class BuiltinSuite(StrEnum):
    STARTER = "starter"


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
    test: Script
    """Shell text that grades the work, run after the agent has stopped. The reward is what it writes to
    /logs/verifier/reward.txt or reward.json, else 1 if it exits 0 and 0 if not."""
    solution: Script | None = None
    """Shell text that solves the task. Only the reference agent gets it."""
    image: Image | None = None
    """Any image with /bin/sh. Default: aos-operator/sandbox:local."""
    workdir: Annotated[str, Field(max_length=1024, pattern=r"^/[^\x00]*$")] | None = None
    """The absolute path at which the agent and the test start. Default: the image's own."""
    files: Annotated[dict[str, Text], Field(max_length=256)] = {}
    """Input files by absolute path, written when the task starts."""
    resources: TaskResources = TaskResources()
    timeout: Duration | None = None
    """How long the agent may work on this task. Default: until the trial's time limit."""
    test_timeout: Duration = "10m"
    """How long the test may take before the grade is GraderError."""


class SuiteSource(Model):
    """The tasks. Give exactly one source."""

    builtin: BuiltinSuite | None = None
    """A suite that ships with the operator."""
    tasks: Annotated[list[InlineTask], Field(min_length=1, max_length=MAX_INLINE_TASKS)] | None = None
    """Tasks written out here."""

    rules = (
        Rule(
            "give exactly one of builtin and tasks",
            "has(self.builtin) != has(self.tasks)",
            lambda suite: (suite.builtin is None) != (suite.tasks is None),
        ),
    )
