"""spec.agent: who works on the tasks."""

import re
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from aos_operator.api.model import Model, Rule
from aos_operator.api.suite import Image, Script
from aos_operator.api.units import Offset

_VARIABLE = "^[A-Za-z_][A-Za-z0-9_]*$"

Environment = Annotated[
    dict[str, Annotated[str, Field(max_length=32 * 1024, pattern=r"^[^\x00]*$")]],
    Field(max_length=128),
    Rule(
        "names must be letters, digits and '_', and not begin with a digit or AOS_",
        f"self.all(name, name.matches('{_VARIABLE}') && !name.startsWith('AOS_'))",
        lambda env: all(re.fullmatch(_VARIABLE, name) and not name.startswith("AOS_") for name in env),
    ),
]


class AgentKind(StrEnum):
    # Each is served by the file of its name in agents/.
    REFERENCE = "reference"
    NOOP = "noop"
    COMMAND = "command"
    CLAUDE_CODE = "claude-code"
    CODEX = "codex"
    MINI_SWE_AGENT = "mini-swe-agent"
    KIMI_CODE = "kimi-code"


class Pause(Model):
    """A wait before each solution, standing in for a model's thinking time. It is drawn from the run's
    seed, and is the same for a task and attempt in every trial."""

    mean: Offset
    """The mean of a normal distribution, floored at 0."""
    stddev: Offset = "0s"
    """Its standard deviation."""


class Agent(Model):
    """The agent under test."""

    kind: AgentKind
    """reference runs each task's own solution, noop does nothing, and command runs yours. The others
    are those agents, unmodified, and need a model."""
    command: Script | None = None
    """Shell text, run once per task, or once per stream under policy Agent, with the AOS_* variables set."""
    image: Image | None = None
    """A bundle that holds the agent, as `aosctl agent build` makes. It is mounted read-only at /opt/agent."""
    version: Annotated[str, Field(max_length=64, pattern="^[0-9][-0-9A-Za-z.]*$")] | None = None
    """The version that the agent's program must report. Default: any."""
    setup: Script | None = None
    """Shell text, run once in each sandbox before the agent, with no access to the model. It is off the
    clock. A Quota stream runs it ahead of each task's admission."""
    env: Environment = {}
    """More variables for the agent and for setup. Graders do not get them."""
    pause: Pause | None = None

    rules = (
        Rule(
            "command is required with kind: command, and allowed with no other kind",
            "has(self.command) == (self.kind == 'command')",
            lambda agent: (agent.command is not None) == (agent.kind is AgentKind.COMMAND),
        ),
        Rule(
            "pause applies only to kind: reference",
            "!has(self.pause) || self.kind == 'reference'",
            lambda agent: agent.pause is None or agent.kind is AgentKind.REFERENCE,
        ),
    )
