"""The canary, a server against which a pod tests whether its NetworkPolicy is enforced.

It listens on two ports, and a sandbox's policy allows only one. A supervisor tries both
(supervisor/network.c). Its Service could send the two to different pods, one of them dead, so the canary
answers with its own pod's address, and that is what the supervisor tries.
"""

import asyncio
import os
import signal
from contextlib import closing, suppress
from typing import NamedTuple

ADDRESS_VARIABLE = "AOS_CANARY"  # of its Service
REQUIRED_VARIABLE = "AOS_ENFORCEMENT_REQUIRED"  # its value says how a user may accept an open network
EXPECTED_VARIABLE = "AOS_ENFORCEMENT_EXPECTED"  # another pod of the run has found its policy enforced

# Each try may meet another replica.
_LOCATE_TIMEOUTS_SECONDS = (0.5, 1.0, 2.5)
_MAX_ADDRESS_BYTES = 64


class Ports(NamedTuple):
    allowed: int
    forbidden: int


PORTS = Ports(8472, 8473)


async def locate(service: str, port: int) -> str:
    """Return the address of a canary pod behind the Service, or "" if none answers."""
    for timeout in _LOCATE_TIMEOUTS_SECONDS if service else ():
        with suppress(OSError):
            async with asyncio.timeout(timeout):
                reader, writer = await asyncio.open_connection(service, port)
                with closing(writer):
                    if address := await reader.read(_MAX_ADDRESS_BYTES):
                        return address.decode("ascii", errors="replace")
    return ""


class Greeter(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        transport.write(transport.get_extra_info("sockname")[0].encode())
        transport.close()


async def _serve() -> None:
    # Open the forbidden port first. With only the allowed port open, any cluster would pass the check.
    for port in (PORTS.forbidden, PORTS.allowed):
        await asyncio.get_running_loop().create_server(Greeter, port=port, backlog=4096)
    await asyncio.Event().wait()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    asyncio.run(_serve())
