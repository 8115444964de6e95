"""Defines `spec.agent` of a BenchmarkRun: the agent that works on the tasks."""

import re
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from aos_operator.api.model import Model, Rule
from aos_operator.api.preset import Preset
from aos_operator.api.replay import Replay
from aos_operator.api.suite import Image, Script
from aos_operator.api.units import Offset

_VARIABLE_NAME = "^[A-Za-z_][A-Za-z0-9_]*$"

Environment = Annotated[
    dict[str, Annotated[str, Field(max_length=32 * 1024, pattern=r"^[^\x00]*$")]],
    Field(max_length=128),
    Rule(
        "names must be letters, digits and '_', and not begin with a digit or AOS_",
        f"self.all(name, name.matches('{_VARIABLE_NAME}') && !name.startsWith('AOS_'))",
        lambda env: all(re.fullmatch(_VARIABLE_NAME, name) and not name.startswith("AOS_") for name in env),
    ),
]


class AgentKind(StrEnum):
    # Each kind is a preset of the same name in agents/presets/, or else a module in agents/.
    REFERENCE = "reference"
    NOOP = "noop"
    COMMAND = "command"
    ACP = "acp"
    REPLAY = "replay"
    CLAUDE_CODE = "claude-code"
    CODEX = "codex"
    MINI_SWE_AGENT = "mini-swe-agent"
    KIMI_CODE = "kimi-code"
    COPILOT = "copilot"
    GEMINI_CLI = "gemini-cli"
    MISTRAL_VIBE = "mistral-vibe"
    OPENCODE = "opencode"
    PI = "pi"
    QWEN_CODE = "qwen-code"

    @property
    def is_stand_in(self) -> bool:
        """Whether it runs nothing but the suite's own code."""
        return self in (AgentKind.REFERENCE, AgentKind.NOOP)


class Coordinates(StrEnum):
    NORMALIZED = "Normalized"
    PIXELS = "Pixels"


class Pause(Model):
    """A wait before the reference agent runs each solution, which simulates a model's thinking time. It is
    drawn from the run's seed, so a given task and attempt has the same wait in every trial."""

    mean: Offset
    """The mean of the normal distribution from which the wait is drawn. A negative draw counts as 0."""
    stddev: Offset = "0s"
    """The standard deviation of that distribution."""


class Agent(Model):
    """The agent that is measured."""

    kind: AgentKind
    """Which agent to run. `reference` runs each task's own solution, `noop` does nothing, and `command`
    runs your own command. So does `acp`, for a command that speaks the Agent Client Protocol. `replay` sends
    a suite of recorded conversations to `spec.model`. The other kinds run the coding agent of that name,
    unmodified, and need `spec.model`."""
    command: Script | None = None
    """The shell script that starts your agent, for kinds `command` and `acp`. It runs once per task, or
    once per stream under the Agent policy, with the AOS_* environment variables set."""
    preset: Preset | None = None
    image: Image | None = None
    """An image that contains the agent, as built by `aosctl agent build`. It is mounted read-only at
    /opt/agent. For an agent that has a preset, the default is the bundle of the preset's packages."""
    version: Annotated[str, Field(max_length=64, pattern="^[0-9][-0-9A-Za-z.]*$")] | None = None
    """The version that the agent's program must report. By default any version is accepted. A wrong version
    is treated like a failure of `setup`. For a kind that is a shipped preset, it also chooses the package's
    version."""
    setup: Script | None = None
    """A shell script that runs once in each sandbox before the agent starts, without access to the model. Its
    time is not counted on the trial's clock. In a Quota stream it runs before each task is admitted. If it
    fails before it has ever worked in the run, the run fails. When tasks have different images, only those on
    which it fails are excluded."""
    env: Environment = {}
    """Additional environment variables for the agent and the setup script. Graders do not receive them.
    Anyone who can read the run can read them. If they set a proxy, the gateway's address and the services'
    names are added to NO_PROXY."""
    coordinates: Coordinates | None = None
    """How the agent's `cua` tools name a place on a task's desktop: `Normalized`, from 0 to 1000 along each
    side, or in `Pixels`. As in Agents' Last Exam v1.1, the default is `Pixels` for `codex`, unless its model
    is a Gemini, and otherwise `Normalized`."""
    pause: Pause | None = None
    replay: Replay | None = None

    rules = (
        Rule(
            "command is required with kind: command or acp, and allowed with no other kind",
            "has(self.command) == (self.kind in ['command', 'acp'])",
            lambda agent: (agent.command is not None) == (agent.kind in (AgentKind.COMMAND, AgentKind.ACP)),
        ),
        Rule(
            "preset applies only to kind: acp; to change a shipped one, copy its file",
            "!has(self.preset) || self.kind == 'acp'",
            lambda agent: agent.preset is None or agent.kind is AgentKind.ACP,
        ),
        Rule(
            "pause applies only to kind: reference",
            "!has(self.pause) || self.kind == 'reference'",
            lambda agent: agent.pause is None or agent.kind is AgentKind.REFERENCE,
        ),
        Rule(
            "replay applies only to kind: replay",
            "!has(self.replay) || self.kind == 'replay'",
            lambda agent: agent.replay is None or agent.kind is AgentKind.REPLAY,
        ),
    )
