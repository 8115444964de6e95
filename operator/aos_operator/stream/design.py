"""What a run sets side by side. It is stored with the run, so that scoring needs neither spec nor suite."""

import hashlib

from msgspec import Struct

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.terms import Machine


class DesignedWorkload(Struct, frozen=True, rename="camel"):
    name: str
    tier: str
    tasks: tuple[str, ...]
    time_limit: float = 0.0


class Design(Struct, frozen=True, rename="camel", omit_defaults=True):
    workloads: tuple[DesignedWorkload, ...] = ()
    policies: tuple[PolicySettings, ...] = ()  # none if the run is isolated only
    isolated: bool = True
    attempts: int = 1
    seed: int = 0
    machine: Machine | None = None
    excluded: tuple[str, ...] = ()  # tasks that run and are not scored
    tags: dict[str, tuple[str, ...]] = {}  # by task
    prompts: dict[str, str] = {}  # by policy, with "" for a task alone
    # How many tasks may use tools that the provider runs. None with no model, or if the run did not check.
    provider_tool_tasks: int | None = None
    simulated: str = ""  # for a run that `aosctl simulate` made: where its tasks' profiles came from
    earlier_budget: dict[str, int | float] = {}  # budget.perTrial of the run whose outputs this one grades
    earlier_task_budget: dict[str, int | float] = {}  # and its budget.perTask


def prompt_digest(prompt: str) -> str:
    return "sha256:" + hashlib.sha256(prompt.encode()).hexdigest()
