"""The interface that each kind of agent implements, so that planning/ can validate and launch it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from aos_operator.agents.launch import Launch
from aos_operator.api.agent import Agent
from aos_operator.api.endpoint import ModelApi
from aos_operator.suites.task import McpTransport, Step, Task

_PROVIDER_HOSTS = {
    "OpenAI": r"([\w-]+\.)?api\.openai\.com",
    "Azure": r"[\w.-]+\.(openai|cognitiveservices)\.azure\.(com|us|cn)",
}


class StepContext(NamedTuple):
    """One step of a task in one attempt. It is the same in every setting and under every policy."""

    task: Task
    step: Step
    seed: int
    attempt: int
    solution_folder: str


@dataclass(frozen=True)
class Adapter:
    """How to start one kind of agent, and what that agent needs."""

    # The context is None when the agent manages a whole stream.
    launch: Callable[[Agent, StepContext | None], Launch]
    apis: tuple[ModelApi, ...] = ()  # the model APIs that the agent supports
    needs_model: bool = False
    routes: tuple[str, ...] = ()  # the routes to probe before the clock starts, if not the API's usual ones
    why_cannot_manage: str = ""  # empty if the agent can run under policy Agent
    version_command: str = ""  # shell text that prints the agent's version, run before the clock starts
    # A task that needs more than these allow is refused. An agent that ignores the task allows everything.
    mcp_transports: tuple[McpTransport, ...] = tuple(McpTransport)
    mcp_name_characters: str = ""  # the inside of a regular expression's [], if not every name will do
    has_mcp_client: bool = True  # if not, it is only told of the servers, and can see no screenshot
    takes_skills: bool = True
    speaks_acp: bool = False  # its launches have `acp`

    @property
    def takes_desktop(self) -> bool:
        return self.has_mcp_client and McpTransport.STDIO in self.mcp_transports


def provider_for_url(url: str) -> str:
    """Name the provider behind a model's URL, or return "" if no adapter treats it specially.

    An agent sees only the gateway's URL, so it cannot tell the provider by itself.
    """
    matches = (
        name for name, host in _PROVIDER_HOSTS.items() if re.match(rf"https?://{host}(:\d+)?(/|$)", url, re.I)
    )
    return next(matches, "")
