"""A run's experimental design: the workloads, policies and attempts that it compares.

It is stored with the run, so that scoring needs neither the spec nor the suite.
"""

import hashlib
from functools import cached_property

from msgspec import Struct

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.terms import Machine

RECORDED = "the isolated trials of run"  # how Design.simulated begins if the profiles came from a run


class DesignedWorkload(Struct, frozen=True, rename="camel"):
    name: str
    tier: str
    tasks: tuple[str, ...]
    time_limit: float = 0.0


class DesignedConversation(Struct, frozen=True, rename="camel"):
    """A task of a replay."""

    original: str  # the task that it repeats, or else its own id. Only originals have isolated trials.
    requests: int
    scored_turns: int  # its reward is the mean over these, and means nothing if there are none


class Design(Struct, frozen=True, rename="camel", omit_defaults=True, dict=True):
    workloads: tuple[DesignedWorkload, ...] = ()
    policies: tuple[PolicySettings, ...] = ()  # none if the run is isolated only
    isolated: bool = True
    attempts: int = 1
    seed: int = 0
    machine: Machine | None = None
    excluded: tuple[str, ...] = ()  # tasks that run and are not scored
    tags: dict[str, tuple[str, ...]] = {}  # by task
    desktop_tasks: tuple[str, ...] = ()  # those that cannot be done without a desktop
    prompts: dict[str, str] = {}  # the agent's prompt by policy; the key "" is for isolated trials
    # The agent's preset for the run's API, by field. Of what may hold a secret, it has only a digest.
    agent_preset: dict[str, str] = {}
    # How many tasks may use tools that the provider runs. None if the run has no model or did not check.
    provider_tool_tasks: int | None = None
    accepts_open_network: bool = False  # its author set network.requireEnforcement to false
    simulated: str = ""  # for a simulated run: where its task profiles came from
    recorded_attempts: int = 0  # if they came from a run: how many of its attempts are replayed in turn
    # For a regrade: budget.perTrial of the run that made the outputs.
    earlier_budget: dict[str, int | float] = {}
    earlier_task_budget: dict[str, int | float] = {}  # for a regrade: that run's budget.perTask
    conversations: dict[str, DesignedConversation] = {}  # by task; empty unless the run is a replay

    @property
    def is_replay(self) -> bool:
        return bool(self.conversations)

    @cached_property
    def excluded_with_repeats(self) -> frozenset[str]:
        excluded = frozenset(self.excluded)
        return excluded | {task for task, it in self.conversations.items() if it.original in excluded}

    def original(self, task: str) -> str:
        """Returns the task whose isolated trials stand for this one's."""
        return self.conversations[task].original if task in self.conversations else task

    def weight(self, task: str) -> int:
        """Returns how much a task weighs in a score. A replay's score is the mean over turns."""
        return self.conversations[task].scored_turns if task in self.conversations else 1

    @property
    def cycle(self) -> int | None:
        """After how many attempts a simulation has only the same profiles to replay. None in a real run."""
        if not self.simulated:
            return None
        # Version 0.1.0 did not store the count, so only one attempt is certain.
        return self.recorded_attempts or (1 if self.simulated.startswith(RECORDED) else self.attempts)


def prompt_digest(prompt: str) -> str:
    return "sha256:" + hashlib.sha256(prompt.encode()).hexdigest()
