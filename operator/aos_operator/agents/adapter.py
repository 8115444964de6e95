"""Names the provider behind a model's URL. An agent sees only the gateway's URL, so it cannot tell."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from aos_operator.agents.launch import Launch
from aos_operator.api.agent import Agent
from aos_operator.api.endpoint import ModelApi
from aos_operator.suites.task import Step, Task


class Occasion(NamedTuple):
    """One step of a task in one attempt. It is the same in every setting and under every policy."""

    task: Task
    step: Step
    seed: int
    attempt: int
    solution_folder: str


@dataclass(frozen=True)
class Adapter:
    # The occasion is None when the agent is to manage a whole stream.
    launch: Callable[[Agent, Occasion | None], Launch]
    apis: tuple[ModelApi, ...] = ()  # those that it can speak
    needs_model: bool = False
    routes: tuple[str, ...] = ()  # to try before the clock, if not the API's usual ones
    cannot_manage: str = ""  # why it cannot run under policy Agent
    version_command: str = ""  # shell that prints its version, run before the clock


def always(script: str) -> Callable[[Agent, Occasion | None], Launch]:
    """For an agent that takes all that it needs from the AOS_* variables."""
    return lambda *_: Launch(script)


_HOSTS = {
    "OpenAI": r"([\w-]+\.)?api\.openai\.com",
    "Azure": r"[\w.-]+\.(openai|cognitiveservices)\.azure\.(com|us|cn)",
}


def provider_at(url: str) -> str:
    """Empty for a provider that no adapter treats specially."""
    matches = (name for name, host in _HOSTS.items() if re.match(rf"https?://{host}(:\d+)?(/|$)", url, re.I))
    return next(matches, "")
