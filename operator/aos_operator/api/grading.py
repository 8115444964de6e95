"""Defines `spec.grading` of a BenchmarkRun: where graders run, and what they receive."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from aos_operator.api.agent import Environment
from aos_operator.api.endpoint import Dollars, ModelApi, ServedModel
from aos_operator.api.model import Model, Rule
from aos_operator.api.names import LocalObject, Name
from aos_operator.api.suite import SandboxPaths
from aos_operator.stream.terms import PristineGrading


class GradingMode(StrEnum):
    IN_PLACE = "InPlace"
    SEPARATE = "Separate"


class EnvSource(Model):
    """A Secret or a ConfigMap. Each of its keys becomes an environment variable."""

    secret_ref: LocalObject | None = None
    """A Secret in the run's namespace."""
    config_map_ref: LocalObject | None = None
    """A ConfigMap in the run's namespace."""

    rules = (
        Rule(
            "give exactly one of secretRef and configMapRef",
            "has(self.secretRef) != has(self.configMapRef)",
            lambda source: (source.secret_ref is None) != (source.config_map_ref is None),
        ),
    )


class EarlierRun(Model):
    """An earlier run in the same namespace. The run's object may since have been deleted."""

    name: Name
    """The name of the earlier run."""
    uid: Annotated[str, Field(max_length=36, pattern="^[-0-9a-f]{36}$")]
    """The `metadata.uid` of the earlier run."""


class JudgePrices(Model):
    """The judge's prices, in US dollars per million tokens. Without prices, no cost is recorded. A response
    with no token counts is charged to `budget.usd` at 1,400 tokens an image and one token per four
    characters."""

    input: Dollars
    """The price of input tokens, whether or not they are cached."""
    output: Dollars
    """The price of output tokens, including reasoning tokens."""


class JudgeModel(ServedModel):
    """A vision model and the endpoint that serves it."""

    prices: JudgePrices | None = None

    rules = (
        Rule(
            "a judge speaks OpenAI or Anthropic; for a Gemini model, give Google's URL that ends in"
            " /v1beta/openai, with api: OpenAI",
            "self.api != 'Gemini'",
            lambda judge: judge.api is not ModelApi.GEMINI,
        ),
    )


class Grading(Model):
    """How the agent's work is graded."""

    mode: GradingMode | None = None
    """Where the grader runs. `InPlace` grades in the agent's own container. `Separate` grades in a new
    pod, into which only the artifacts are copied. By default each task's own setting applies, or `InPlace`
    if it has none."""
    pristine: PristineGrading | None = None
    """When an `InPlace` grader runs in a pristine container of the same pod, which has the agent's work but
    the image's own tools. The default, `WhenNeeded`, does so if the agent left a process or touched those
    tools. With `Never`, an agent that is root can forge its grade."""
    reward_key: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The key in reward.json whose value is the reward. The default is `reward`, or the file's only key."""
    artifacts: SandboxPaths = []
    """Files and folders to store from every task, in addition to the task's own artifacts. A relative path
    starts at the task's working directory. No artifact keeps its owner. Links that stay inside an
    artifact are kept, and the others are dropped, which the task's message says. A declared path that is
    itself a link is followed, unless it leads to a file for a separate grader's script."""
    env: Environment = {}
    """Environment variables for graders. They also supply the values of ${NAME} references in a task's own
    variables. Those may be written ${NAME:-default}. Nothing is inherited from the operator's environment or
    yours."""
    env_from: Annotated[list[EnvSource], Field(max_length=16)] = []
    """Secrets and ConfigMaps that supply more variables like those in `env`. If a name appears in both
    places, `env` wins. An image's entrypoint never gets these values."""
    judge: JudgeModel | None = None
    """The vision model that answers the questions of `judge` checks. A failed request is tried up to 7 times
    (twice for 401 or 404), with waits that double from 1 s or follow `Retry-After`, until a grading has lost
    5 minutes. The grader's timeout is extended by 15 minutes to allow for that."""
    outputs_from: EarlierRun | None = None
    """An earlier run whose stored artifacts are graded again, in which case no agent runs. `aosctl
    regrade` sets this field."""
