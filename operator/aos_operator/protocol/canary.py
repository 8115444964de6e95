"""Whether a cluster enforces NetworkPolicies: the canary's process, and the check that a proctor makes.

A sandbox's policy allows one of the canary's ports and not the other. Reaching the first shows that the
canary is up, so that failing to reach the second means something.
"""

import asyncio
import os
import signal
from typing import NamedTuple

from aos_operator.stream.terms import Enforcement

ADDRESS_VARIABLE = "AOS_CANARY"
REQUIRED_VARIABLE = "AOS_ENFORCEMENT_REQUIRED"

_ANSWER_LIMIT = 2.5
# How much longer than the allowed port the forbidden one may take to answer.
_GRACE = 0.3
# One lost packet must not pass for a firewall.
_ATTEMPTS = 3


class Ports(NamedTuple):
    allowed: int
    forbidden: int


PORTS = Ports(8472, 8473)


async def check(address: str, ports: Ports = PORTS) -> Enforcement:
    if not (address and await _answers(address, ports.allowed, _ANSWER_LIMIT)):
        return Enforcement.UNKNOWN
    # Twice, so that a stall of this process does not pass for a firewall either.
    for _ in range(2):
        if await _answers(address, ports.forbidden, _GRACE):
            return Enforcement.NOT_ENFORCED
    # A canary that stopped just now would not have answered either.
    is_up = await _answers(address, ports.allowed, _ANSWER_LIMIT)
    return Enforcement.ENFORCED if is_up else Enforcement.UNKNOWN


async def _answers(address: str, port: int, limit: float) -> bool:
    async def attempt() -> bool:
        try:
            async with asyncio.timeout(limit):
                _, writer = await asyncio.open_connection(address, port)
        except OSError:
            return False
        writer.transport.abort()
        return True

    return any(await asyncio.gather(*(attempt() for _ in range(_ATTEMPTS))))


async def _serve() -> None:
    # The forbidden port opens first, so that the allowed one never answers alone.
    for port in (PORTS.forbidden, PORTS.allowed):
        await asyncio.start_server(lambda _, writer: writer.close(), port=port, backlog=4096)
    await asyncio.Event().wait()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    asyncio.run(_serve())
