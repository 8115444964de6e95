"""spec.model and spec.budget: the endpoint behind the gateway, and what may be spent there."""

import re
from enum import StrEnum
from typing import Annotated

from pydantic import Field, StrictFloat, StrictInt

from aos_operator.api.model import Model, Rule
from aos_operator.api.names import ObjectName
from aos_operator.stream.spend import Limits, nanodollars

_URL = "^https?://[^/?#@ ]+(/[^?# ]*)?$"

Dollars = Annotated[StrictFloat, Field(ge=0, le=10**9)]
Count = Annotated[StrictInt, Field(ge=1, le=2**53 - 1)]


class ModelApi(StrEnum):
    OPENAI = "OpenAI"
    ANTHROPIC = "Anthropic"


class KeyHeader(StrEnum):
    AUTHORIZATION = "Authorization"
    X_API_KEY = "x-api-key"
    API_KEY = "api-key"


class SecretKey(Model):
    """The API key, in a Secret in the run's namespace. Only the proctor's container gets it."""

    name: ObjectName
    """The Secret's name."""
    key: Annotated[str, Field(max_length=253, pattern="^[-._a-zA-Z0-9]+$")]
    """The key within it."""


class Prices(Model):
    """US dollars per million tokens. Without them no cost is recorded."""

    input: Dollars
    """For input that was neither read from the cache nor written to it."""
    output: Dollars
    """For output, reasoning included."""
    cached_input: Dollars | None = None
    """For input read from the cache. Default: input."""
    cache_write: Dollars | None = None
    """For input written to the cache. Default: input."""
    provider_tool_call: Dollars | None = None
    """Dollars for one call of a tool that the provider runs, such as 0.01 for a web search. If the other
    prices are set and this is not, such tools are refused."""


class ServedModel(Model):
    """A model at an endpoint."""

    name: Annotated[str, Field(max_length=256, pattern=r"^[^\x00-\x1f\x7f]+$")]
    """The model's name at the endpoint."""
    api: ModelApi = ModelApi.OPENAI
    """OpenAI for Chat Completions and Responses, Anthropic for Messages."""
    url: Annotated[
        str,
        Field(max_length=1024),
        Rule(
            "must be a base URL such as http://vllm:8000/v1, with no password and no query",
            f"self.matches('{_URL}')",
            lambda url: re.fullmatch(_URL, url),
        ),
    ]
    """The base URL, as that API's own client takes it."""
    key_secret_ref: SecretKey | None = None

    @property
    def routes_url(self) -> str:
        """To which a route is added. Anthropic's clients add the version themselves, and OpenAI's do not."""
        url = self.url.rstrip("/")
        return url.removesuffix("/v1") + "/v1" if self.api is ModelApi.ANTHROPIC else url


class Endpoint(ServedModel):
    """The model. The agent reaches it only through the proctor's gateway, which measures every turn and
    refuses a request for any other."""

    key_header: KeyHeader | None = None
    """The header that carries the key. Default: Authorization for OpenAI, x-api-key for Anthropic."""
    prices: Prices | None = None
    serving: Annotated[dict[str, Annotated[str, Field(max_length=256)]], Field(max_length=32)] = {}
    """What the endpoint cannot tell us, such as engine, quantisation and GPUs. It goes on the result card,
    and `aosctl compare` lists where two runs differ in it."""
    max_concurrent_requests: Annotated[StrictInt, Field(ge=1, le=100_000)] | None = None
    """Requests in flight over the whole run, divided so that a task has as many alone as in a stream."""
    max_lost_percent: Annotated[StrictInt, Field(ge=0, le=100)] = 10
    """The share of a task's or a trial's time that may be lost to 429s and outages before it is a
    ModelError."""

    rules = (
        Rule(
            "keyHeader needs keySecretRef",
            "!has(self.keyHeader) || has(self.keySecretRef)",
            lambda model: model.key_header is None or model.key_secret_ref is not None,
        ),
    )


class SpendLimits(Model):
    """Limits on the use of the model."""

    usd: Dollars | None = None
    """Cost by model.prices."""
    tokens: Count | None = None
    """Input and output tokens, cached ones included."""
    turns: Count | None = None
    """Requests that the model answered."""

    @property
    def limits(self) -> Limits:
        return Limits(self.turns, self.tokens, None if self.usd is None else nanodollars(self.usd))


class Budget(Model):
    """What may be spent on the model. All but perTask can be changed while the run goes on."""

    usd: Dollars | None = None
    """The run's cost, the judge's included, at which it is suspended. Raise it to resume. Trials that it
    interrupts start again."""
    per_task: SpendLimits | None = None
    """The same for a task alone and in a stream. Once a task has used any of these up, its next request
    ends it as BudgetExhausted. Under policy Agent the stream's tasks pool theirs."""
    per_trial: SpendLimits | None = None
    """Once a trial has used any of these up, its next request ends it as BudgetExhausted. In a run with
    a delta it must leave each task of a stream what that task has alone."""

    @property
    def run_limits(self) -> Limits:
        return SpendLimits(usd=self.usd).limits

    @property
    def task_limits(self) -> Limits:
        return (self.per_task or SpendLimits()).limits

    @property
    def trial_limits(self) -> Limits:
        return (self.per_trial or SpendLimits()).limits
