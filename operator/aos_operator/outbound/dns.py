"""Tells a name that does not exist from a DNS server that does not answer."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# This allows for the resolver's second query, after 5 s, and ends before a connection's own time limit.
MAX_LOOK_UP_SECONDS = 7.0


class DnsOutageError(OSError):
    """DNS gave no answer, which says nothing about the host."""


@asynccontextmanager
async def looking_up(host: str) -> AsyncIterator[None]:
    """Limits the time of a look-up of `host`, and rewords its failure as an OSError that names the fix."""
    outage = DnsOutageError(
        f"the cluster's DNS did not answer for {host}; see that it runs, and that the chart's network.dns"
        " selects its pods"
    )
    try:
        async with asyncio.timeout(MAX_LOOK_UP_SECONDS):
            yield
    except TimeoutError:
        raise outage from None
    except socket.gaierror as error:
        if error.errno in (socket.EAI_AGAIN, socket.EAI_FAIL):
            raise outage from None
        raise OSError(f"DNS has no address for {host}; correct the name") from None
