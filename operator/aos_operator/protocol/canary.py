"""Tests whether a cluster enforces NetworkPolicies. Holds both the canary server and the proctor's check.

The canary listens on two ports, and a sandbox's policy allows only one. Reaching the allowed port shows that
the canary is up. Failing to reach the forbidden port then shows that the policy is enforced.
"""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from aos_operator.stream.terms import Enforcement

ADDRESS_VARIABLE = "AOS_CANARY"
REQUIRED_VARIABLE = "AOS_ENFORCEMENT_REQUIRED"
EXPECTED_VARIABLE = "AOS_ENFORCEMENT_EXPECTED"  # another pod of the run has found its policy enforced

_ALLOWED_TIMEOUT_SECONDS = 2.5
# This can be short, because the allowed port has just shown that the canary responds.
_FORBIDDEN_TIMEOUT_SECONDS = 0.3
# Several connections are tried, so that one lost packet is not mistaken for a firewall.
_PARALLEL_CONNECTIONS = 3


class Ports(NamedTuple):
    allowed: int
    forbidden: int


PORTS = Ports(8472, 8473)


# Takes an address, a port and a timeout.
Probe = Callable[[str, int, float], Awaitable[bool]]


async def check(address: str, ports: Ports = PORTS, probe: Probe | None = None) -> Enforcement:
    """`probe` connects from another pod. Without it, this process connects."""
    is_reachable = probe or _is_reachable
    if not (address and await is_reachable(address, ports.allowed, _ALLOWED_TIMEOUT_SECONDS)):
        return Enforcement.UNKNOWN
    # Try twice, so that a stall of this process is not mistaken for a firewall.
    for _ in range(2):
        if await is_reachable(address, ports.forbidden, _FORBIDDEN_TIMEOUT_SECONDS):
            return Enforcement.NOT_ENFORCED
    # Check the allowed port again, in case the canary stopped in between.
    is_up = await is_reachable(address, ports.allowed, _ALLOWED_TIMEOUT_SECONDS)
    return Enforcement.ENFORCED if is_up else Enforcement.UNKNOWN


async def _is_reachable(address: str, port: int, timeout: float) -> bool:
    async def connect() -> bool:
        try:
            async with asyncio.timeout(timeout):
                _, writer = await asyncio.open_connection(address, port)
        except OSError:
            return False
        writer.transport.abort()
        return True

    return any(await asyncio.gather(*(connect() for _ in range(_PARALLEL_CONNECTIONS))))


async def _serve() -> None:
    # Open the forbidden port first. With only the allowed port open, any cluster would pass the check.
    for port in (PORTS.forbidden, PORTS.allowed):
        await asyncio.start_server(lambda _, writer: writer.close(), port=port, backlog=4096)
    await asyncio.Event().wait()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    asyncio.run(_serve())
