"""Defines `spec.model` and `spec.budget` of a BenchmarkRun: the model's endpoint and the spending limits."""

import re
from enum import StrEnum
from typing import Annotated

from pydantic import Field, StrictFloat, StrictInt

from aos_operator.api.model import Model, Rule
from aos_operator.api.names import ObjectName
from aos_operator.api.scripted import SCRIPTED, Scripted, model_label
from aos_operator.stream.spend import Limits, nanodollars

_URL = "^https?://[^/?#@ ]+(/[^?# ]*)?$"

Dollars = Annotated[StrictFloat, Field(ge=0, le=10**9)]
Count = Annotated[StrictInt, Field(ge=1, le=2**53 - 1)]


class ModelApi(StrEnum):
    OPENAI = "OpenAI"
    ANTHROPIC = "Anthropic"
    GEMINI = "Gemini"


class KeyHeader(StrEnum):
    AUTHORIZATION = "Authorization"
    X_API_KEY = "x-api-key"
    API_KEY = "api-key"
    X_GOOG_API_KEY = "x-goog-api-key"


class SecretKey(Model):
    """Selects the API key from a Secret in the run's namespace. Only the proctor's container receives the
    key."""

    name: ObjectName
    """The name of the Secret."""
    key: Annotated[str, Field(max_length=253, pattern="^[-._a-zA-Z0-9]+$")]
    """The key within the Secret whose value is the API key."""


class Prices(Model):
    """The model's prices, in US dollars per million tokens. Without prices, no cost is recorded."""

    input: Dollars
    """The price of input tokens that are neither read from the cache nor written to it."""
    output: Dollars
    """The price of output tokens, including reasoning tokens."""
    cached_input: Dollars | None = None
    """The price of input tokens that are read from the cache. The default is the `input` price."""
    cache_write: Dollars | None = None
    """The price of input tokens that are written to the cache. The default is the `input` price. One price
    covers every cache lifetime."""
    provider_tool_call: Dollars | None = None
    """The price in dollars of one call to a tool that the provider runs, such as 0.01 for a web search. If
    the other prices are set and this one is not, requests for such tools are rejected. One price covers all
    such tools, so give the highest."""


ModelName = Annotated[str, Field(max_length=256, pattern=r"^[^\x00-\x1f\x7f]+$")]
BaseUrl = Annotated[
    str,
    Field(max_length=1024),
    Rule(
        "must be a base URL such as http://vllm:8000/v1, with no password and no query",
        f"self.matches('{_URL}')",
        lambda url: re.fullmatch(_URL, url),
    ),
]


class ServedModel(Model):
    """A model and the endpoint that serves it."""

    name: ModelName
    """The name by which the endpoint knows the model."""
    api: ModelApi = ModelApi.OPENAI
    """The API that the endpoint speaks. Use `OpenAI` for Chat Completions and Responses, and `Anthropic`
    for Messages."""
    url: BaseUrl
    """The endpoint's base URL, in the form that the API's official client takes."""
    key_secret_ref: SecretKey | None = None

    @property
    def routes_url(self) -> str:
        """The URL to which a route such as `messages` is appended.

        Anthropic's and Google's clients add the version to the base URL themselves, and OpenAI's do not.
        """
        url = self.url.rstrip("/")
        if self.api is ModelApi.GEMINI:
            return url if re.search(r"[^/]/v1\w*(/|$)", url) else f"{url}/v1beta"
        return url.removesuffix("/v1") + "/v1" if self.api is ModelApi.ANTHROPIC else url


class Endpoint(Model):
    """The model that the agent uses. The agent can reach it only through the proctor's gateway, which
    measures every turn and rejects requests for any other model."""

    # A factory keeps the default out of the CRD, where it would hide a missing name from the rule below.
    name: ModelName = Field(default_factory=lambda: SCRIPTED)
    """The name by which the endpoint knows the model. It is required with `url`. The scripted model answers
    to any name, which matters to agents that choose their tools by it."""
    api: ModelApi = ModelApi.OPENAI
    """The API that the endpoint speaks. Use `OpenAI` for Chat Completions and Responses, `Anthropic` for
    Messages, and `Gemini` for Google's generateContent. If the agent does not speak `OpenAI`, the scripted
    model speaks the agent's API instead."""
    url: BaseUrl | None = None
    """The endpoint's base URL, in the form that the API's official client takes."""
    scripted: Scripted | None = None
    key_secret_ref: SecretKey | None = None
    key_header: KeyHeader | None = None
    """The HTTP header that carries the API key. The default is `Authorization` for OpenAI, `x-api-key`
    for Anthropic and `x-goog-api-key` for Gemini."""
    prices: Prices | None = None
    serving: Annotated[dict[str, Annotated[str, Field(max_length=256)]], Field(max_length=32)] = {}
    """Notes on how the model is served, such as the engine, quantisation and GPUs, which the endpoint does
    not report. They appear on the result card, and `aosctl compare` lists those in which two runs differ."""
    max_concurrent_requests: Annotated[StrictInt, Field(ge=1, le=100_000)] | None = None
    """The maximum number of requests in flight across the whole run. It is divided by the number of parallel
    trials, and by the most tasks that any stream runs at once. Every task gets that share in both settings,
    and a managing agent gets its tasks' shares together. Parallelism is lowered until each task has one
    request, and a limit too low for one stream is rejected."""
    max_lost_percent: Annotated[StrictInt, Field(ge=0, le=100)] = 10
    """The percentage of a task's or a trial's time that may be lost to rate limits (HTTP 429) and outages.
    If more is lost, the outcome is ModelError."""

    rules = (
        Rule(
            "give either url, or scripted: {} for a dry run",
            "has(self.url) != has(self.scripted)",
            lambda model: (model.url is None) != (model.scripted is None),
        ),
        Rule(
            "url needs name, the name by which the endpoint knows the model",
            "!has(self.url) || has(self.name)",
            lambda model: model.url is None or "name" in model.model_fields_set,
        ),
        Rule(
            "write a Gemini model's name without models/",
            "self.api != 'Gemini' || !has(self.name) || !self.name.startsWith('models/')",
            lambda model: model.api is not ModelApi.GEMINI or not model.name.startswith("models/"),
        ),
        Rule(
            "the scripted model takes no key; remove keySecretRef",
            "!has(self.scripted) || !has(self.keySecretRef)",
            lambda model: model.scripted is None or model.key_secret_ref is None,
        ),
        Rule(
            "keyHeader needs keySecretRef",
            "!has(self.keyHeader) || has(self.keySecretRef)",
            lambda model: model.key_header is None or model.key_secret_ref is not None,
        ),
    )

    @property
    def served(self) -> ServedModel | None:
        """The server outside the pod, or None for the scripted model."""
        if self.url is None:
            return None
        return ServedModel(name=self.name, api=self.api, url=self.url, key_secret_ref=self.key_secret_ref)

    @property
    def label(self) -> str:
        return model_label({"model": self.to_json()})

    @property
    def runs_solutions(self) -> bool:
        return self.scripted is not None and self.scripted.solves


class SpendLimits(Model):
    """Limits on the use of the model."""

    usd: Dollars | None = None
    """The maximum cost in US dollars, calculated from `model.prices`."""
    tokens: Count | None = None
    """The maximum number of input and output tokens, including cached tokens."""
    turns: Count | None = None
    """The maximum number of turns. A turn is a request that the model answered."""

    @property
    def limits(self) -> Limits:
        return Limits(self.turns, self.tokens, None if self.usd is None else nanodollars(self.usd))


class Budget(Model):
    """Limits on what the run may spend on the model. Every field except `perTask` can be changed while the
    run is in progress."""

    usd: Dollars | None = None
    """The total cost in US dollars, including the judge's, at which the run is suspended. Raise it to
    resume the run. Trials that were interrupted then start again."""
    campaign_usd: Dollars | None = None
    """The total cost in US dollars, over all runs in the namespace with this run's label
    aos-operator.dev/campaign, at which all of them are suspended. It includes runs that have ended or were
    deleted, and holds for runs that do not state it. If unfinished runs state different caps, the lowest
    holds, and if none states one, that of the last run to end with one. Raise it in every unfinished run
    that states it to resume the campaign."""
    per_task: SpendLimits | None = None
    """Limits for each task, which are the same alone and in a stream. Once a task has reached any of them,
    its next request ends the task as BudgetExhausted. Under the Agent policy, a stream's tasks pool their
    limits. With `delivery: Messages`, only the tasks of one turn do."""
    per_trial: SpendLimits | None = None
    """Limits for each trial. Once a trial has reached any of them, its next request ends the trial as
    BudgetExhausted. In a run that measures a delta, they must let each task in a stream use as much as it
    may use alone."""

    @property
    def run_limits(self) -> Limits:
        return SpendLimits(usd=self.usd).limits

    @property
    def task_limits(self) -> Limits:
        return (self.per_task or SpendLimits()).limits

    @property
    def trial_limits(self) -> Limits:
        return (self.per_trial or SpendLimits()).limits
