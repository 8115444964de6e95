"""Admission policies, one per file. Each decides which waiting task starts next."""

from enum import StrEnum
from importlib import import_module

from msgspec import Struct

from aos_operator.stream.policies.policy import Policy, PolicyContext
from aos_operator.stream.terms import Sharing, Size

DEFAULT_SLOTS = 2


class PolicyKind(StrEnum):
    SEQUENTIAL = "Sequential"
    FIXED = "Fixed"
    UNBOUNDED = "Unbounded"
    ADAPTIVE = "Adaptive"
    AGENT = "Agent"
    CUSTOM = "Custom"


class ExtraTool(StrEnum):
    """Optional tools that the dispatcher can offer besides AOS-Bench's five."""

    PEEK = "todo_peek"
    CLAIM = "todo_claim"
    RETURN = "todo_return"
    MACHINE = "machine_status"


class Delivery(StrEnum):
    """How tasks reach the agent under policy Agent."""

    DISPATCHER = "Dispatcher"
    MESSAGES = "Messages"


class PolicySettings(Struct, frozen=True, rename="camel", omit_defaults=True):
    """One entry of a run's spec.policies, as journals store it."""

    name: str
    kind: PolicyKind
    slots: int | None = None
    prompt: str | None = None
    tools: tuple[ExtraTool, ...] = ()
    use_isolated: bool = False  # only in runs of version 0.1.0, whose result cards must still say so
    delivery: Delivery = Delivery.DISPATCHER
    digest: str = ""  # of a Custom policy's source, params and image

    @property
    def delivers_messages(self) -> bool:
        return self.delivery is Delivery.MESSAGES

    @property
    def has_dispatcher(self) -> bool:
        return self.is_managed_by_agent and not self.delivers_messages

    @property
    def is_custom(self) -> bool:
        return self.kind is PolicyKind.CUSTOM

    @property
    def is_managed_by_agent(self) -> bool:
        return self.kind is PolicyKind.AGENT


# The policy of a pod that holds a single task.
ALONE = PolicySettings("alone", PolicyKind.SEQUENTIAL)


def build_policy(settings: PolicySettings, machine: Size, sharing: Sharing, time_limit: float) -> Policy:
    """Calls `build` in the module that is named after the policy's kind."""
    module = import_module(f"{__name__}.{settings.kind.lower()}")
    policy: Policy = module.build(settings, PolicyContext(machine, sharing, time_limit))
    return policy
