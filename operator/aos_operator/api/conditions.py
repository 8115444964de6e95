"""Conditions, as on Kubernetes' own resources."""

from typing import Annotated, Literal

from pydantic import Field

from aos_operator.api.model import Model

COMPLETE = "Complete"
FAILED = "Failed"
WAITING = "Waiting"
PODS_ACCEPTED = "PodsAccepted"
NETWORK_ENFORCED = "NetworkEnforced"
# The reason of Complete when some tasks are left out.
MEASURED_IN_PART = "MeasuredInPart"

Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class Condition(Model):
    """One aspect of the resource's state."""

    type: str
    """Complete, Failed or Waiting, and on a run also PodsAccepted or NetworkEnforced."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, in one word for programs."""
    message: str = ""
    """Why, for people."""
    observed_generation: int
    """The generation of the spec that this describes."""
    last_transition_time: Timestamp
    """When status last changed."""


Conditions = Annotated[
    list[Condition],
    Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
]
