"""Defines `spec.model.scripted` of a BenchmarkRun: the built-in model for dry runs."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, StrictBool, StrictInt

from aos_operator.api.model import JsonObject, Model, Rule
from aos_operator.api.units import Offset

SCRIPTED = "scripted"
SCRIPTED_NOTE = (
    "The model is scripted: this is a dry run, and its scores, times and cost say nothing of any model."
)

Percent = Annotated[StrictInt, Field(ge=0, le=100)]
Tokens = Annotated[StrictInt, Field(ge=1, le=10**7)]
Text = Annotated[str, Field(min_length=1, max_length=8192)]


class ScriptedReply(Model):
    """One reply of the scripted model. A reply that has only text ends the agent's turn."""

    text: Text | None = None
    """What the model says."""
    shell: Text | None = None
    """A command to run with the agent's shell tool, whatever that is called."""
    tool: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """The name of a tool to call, without the prefix that an agent gives to MCP tools."""
    arguments: JsonObject | None = None
    """The tool's arguments. Required ones that are missing get placeholders."""

    rules = (
        Rule(
            "give text, shell or tool, and not both shell and tool",
            "has(self.shell) ? !has(self.tool) : has(self.tool) || has(self.text)",
            lambda reply: not reply.tool if reply.shell else reply.tool or reply.text,
        ),
        Rule(
            "arguments needs tool",
            "!has(self.arguments) || has(self.tool)",
            lambda reply: reply.arguments is None or reply.tool,
        ),
    )


class ScriptedFaults(Model):
    """The percentage of requests that meet each fault. Which ones do follows from the run's seed."""

    rate_limit: Percent = 0
    """The percentage that get HTTP 429."""
    overload: Percent = 0
    """The percentage that get HTTP 503."""
    disconnect: Percent = 0
    """The percentage whose response breaks off half-way."""

    rules = (
        Rule(
            "the percentages must add up to at most 100",
            "self.rateLimit + self.overload + self.disconnect <= 100",
            lambda faults: faults.rate_limit + faults.overload + faults.disconnect <= 100,
        ),
    )


class Scripted(Model):
    """A built-in stand-in for a model, with which an agent, a suite and a cluster can be tried for nothing.
    It runs in the proctor, behind the gateway, and needs no key. Its results say nothing about any model,
    and are marked as scripted."""

    replies: Annotated[list[ScriptedReply], Field(max_length=100)] = []
    """The replies with which each conversation begins, in order. They start again at each task that comes as
    a message."""
    solve: StrictBool | None = None
    """Whether the model then runs each task's reference solution with the agent's shell tool, and under the
    Agent policy takes the dispatcher's tasks one at a time. This copies the solutions into the sandbox. In a
    replay it answers with the recorded commands. The default is true if there are no `replies`."""
    time_to_first_token: Offset | None = None
    """The delay before a reply's first token. The default is none."""
    time_per_output_token: Offset | None = None
    """The delay before each further token. The default is none."""
    input_tokens: Tokens | None = None
    """The input tokens that each turn reports. The default is one for every four bytes of the request."""
    output_tokens: Tokens | None = None
    """The output tokens that each turn reports. The default is one for every four characters of the reply."""
    cached_percent: Percent = 0
    """The percentage of the input tokens that are reported as read from the cache."""
    faults: ScriptedFaults | None = None

    @property
    def solves(self) -> bool:
        return not self.replies if self.solve is None else self.solve


# The functions below take a run's spec as JSON, as the API server and the store hold it.


def is_scripted(spec: Mapping[str, Any]) -> bool:
    return "scripted" in spec.get("model", {})


def has_pretend_cost(spec: Mapping[str, Any]) -> bool:
    """Whether the run's dollars are the scripted model's. Such a run may have no real ones beside them."""
    return is_scripted(spec) and "prices" in spec["model"]


def model_label(spec: Mapping[str, Any]) -> str:
    """Return the model's name in results. A scripted model never passes for the one it is named after."""
    name: str = spec.get("model", {}).get("name", SCRIPTED * is_scripted(spec))
    return f"{name} ({SCRIPTED})" if is_scripted(spec) and name != SCRIPTED else name


def model_runs_solutions(spec: Mapping[str, Any]) -> bool:
    return is_scripted(spec) and Scripted.model_validate(spec["model"]["scripted"]).solves
