"""Admission policies, one to a file: each decides which waiting task starts next."""

from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct

from aos_operator.stream.policies.agent import Agent
from aos_operator.stream.policies.fixed import Fixed
from aos_operator.stream.policies.policy import Policy
from aos_operator.stream.policies.sequential import Sequential
from aos_operator.stream.policies.unbounded import Unbounded

DEFAULT_SLOTS = 2


class PolicyKind(StrEnum):
    SEQUENTIAL = "Sequential"
    FIXED = "Fixed"
    UNBOUNDED = "Unbounded"
    AGENT = "Agent"


class ExtraTool(StrEnum):
    """What the dispatcher can offer beyond AOS-Bench's five tools."""

    PEEK = "todo_peek"
    CLAIM = "todo_claim"
    RETURN = "todo_return"
    MACHINE = "machine_status"


class PolicySettings(Struct, frozen=True, omit_defaults=True):
    name: str
    kind: PolicyKind
    slots: int | None = None
    prompt: str | None = None
    tools: tuple[ExtraTool, ...] = ()

    @property
    def is_managed_by_agent(self) -> bool:
        return self.kind is PolicyKind.AGENT


# For a pod that holds one task.
ALONE = PolicySettings("alone", PolicyKind.SEQUENTIAL)

_BUILDERS: dict[PolicyKind, Callable[[PolicySettings], Policy]] = {
    PolicyKind.SEQUENTIAL: lambda _: Sequential(),
    PolicyKind.FIXED: lambda settings: Fixed(settings.slots or DEFAULT_SLOTS),
    PolicyKind.UNBOUNDED: lambda _: Unbounded(),
    PolicyKind.AGENT: lambda _: Agent(),
}


def build_policy(settings: PolicySettings) -> Policy:
    return _BUILDERS[settings.kind](settings)
