"""spec.grading: where graders run, and what they are given."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from aos_operator.api.agent import Environment
from aos_operator.api.endpoint import Dollars, ServedModel
from aos_operator.api.model import Model, Rule
from aos_operator.api.names import LocalObject, Name
from aos_operator.api.suite import SandboxPaths


class GradingMode(StrEnum):
    IN_PLACE = "InPlace"
    SEPARATE = "Separate"


class EnvSource(Model):
    """Variables, one for each key."""

    secret_ref: LocalObject | None = None
    config_map_ref: LocalObject | None = None

    rules = (
        Rule(
            "give exactly one of secretRef and configMapRef",
            "has(self.secretRef) != has(self.configMapRef)",
            lambda source: (source.secret_ref is None) != (source.config_map_ref is None),
        ),
    )


class EarlierRun(Model):
    """An earlier run in the same namespace. It may have been deleted since."""

    name: Name
    """Its name."""
    uid: Annotated[str, Field(max_length=36, pattern="^[-0-9a-f]{36}$")]
    """Its metadata.uid."""


class JudgePrices(Model):
    """US dollars per million tokens. Without them no cost is recorded."""

    input: Dollars
    """For all input, cached or not."""
    output: Dollars
    """For output, reasoning included."""


class JudgeModel(ServedModel):
    """A vision model at an endpoint."""

    prices: JudgePrices | None = None


class Grading(Model):
    """How the agent's work is graded."""

    mode: GradingMode | None = None
    """InPlace grades in the agent's own container. Separate grades in a fresh pod, into which only the
    artifacts are copied. Default: what each task says, else InPlace."""
    reward_key: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The key of reward.json that is the reward. Default: reward, or the only key."""
    artifacts: SandboxPaths = []
    """Files and folders to keep from every task, besides its own artifacts. A relative path is under the
    task's working directory."""
    env: Environment = {}
    """Variables for graders, and for ${NAME} in a task's own variables."""
    env_from: Annotated[list[EnvSource], Field(max_length=16)] = []
    """More of the same, from Secrets and ConfigMaps. Where both have a name, env wins."""
    judge: JudgeModel | None = None
    """The vision model that answers the questions of judge checks."""
    outputs_from: EarlierRun | None = None
    """Run no agent, and grade the artifacts that this run kept. `aosctl regrade` sets it."""
