"""Finds out, before any agent has run in it, whether this pod is held to its NetworkPolicy."""

import asyncio
import os
import time

from aos_operator.protocol import canary
from aos_operator.stream.events import Interrupted
from aos_operator.stream.terms import Cause, Enforcement

# Some network plugins take up a new pod's policy only after it has started.
_CATCH_UP_LIMIT = 10.0


async def look() -> Enforcement:
    return await canary.check(os.environ.get(canary.ADDRESS_VARIABLE, ""))


async def confirm(first: Enforcement) -> Enforcement:
    """Waits for a better answer only where one is required, since most clusters that say no mean it."""
    deadline = time.monotonic() + _CATCH_UP_LIMIT * _is_required()
    found = await look() if first is Enforcement.NOT_ENFORCED else first
    while found is not Enforcement.ENFORCED and time.monotonic() < deadline:
        await asyncio.sleep(0.5)
        found = await look()
    return found


def objection(found: Enforcement) -> Interrupted | None:
    if found is Enforcement.ENFORCED or not _is_required():
        return None
    if found is Enforcement.UNKNOWN:
        message = "requireEnforcement is set, and the pod cannot reach the chart's canary; see that it runs"
        return Interrupted(at=0, cause="CanaryUnreachable", message=message)
    message = (
        "requireEnforcement is set, and the pod reached what its NetworkPolicy forbids; install a network"
        " plugin that enforces policies, or remove a policy that allows the pod more"
    )
    return Interrupted(at=0, cause=Cause.NETWORK_NOT_ENFORCED, message=message)


def _is_required() -> bool:
    return canary.REQUIRED_VARIABLE in os.environ
