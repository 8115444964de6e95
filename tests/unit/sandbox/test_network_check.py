"""The check of a pod's policy, by a real supervisor against the canary on loopback."""

import asyncio
import socket
from contextlib import ExitStack

import pytest

from aos_operator.proctor import network_check
from aos_operator.protocol import canary
from aos_operator.stream.terms import Enforcement

pytestmark = pytest.mark.anyio
SERVICE = {canary.ADDRESS_VARIABLE: "127.0.0.1"}
REQUIRED, EXPECTED = {canary.REQUIRED_VARIABLE: "or accept it"}, {canary.EXPECTED_VARIABLE: "1"}


@pytest.fixture
async def ports(monkeypatch):
    """The allowed port's server, and the forbidden port's socket, which refuses until it listens."""
    with socket.socket() as forbidden:
        forbidden.bind(("127.0.0.1", 0))
        async with await asyncio.get_running_loop().create_server(canary.Greeter, "127.0.0.1", 0) as allowed:
            numbers = (it.getsockname()[1] for it in (allowed.sockets[0], forbidden))
            monkeypatch.setattr(canary, "PORTS", canary.Ports(*numbers))
            yield allowed, forbidden


async def test_a_port_that_refuses_is_closed_and_one_that_nobody_serves_yet_is_open(sandbox, ports):
    assert await network_check.check_enforcement(sandbox, SERVICE) is Enforcement.ENFORCED
    ports[1].listen()
    for _ in range(20):
        assert await network_check.check_enforcement(sandbox, SERVICE) is Enforcement.NOT_ENFORCED


async def test_a_port_whose_packets_are_dropped_is_closed(sandbox, ports):
    _, forbidden = ports
    # Linux drops what comes to a listener whose backlog is full.
    forbidden.listen(0)
    with ExitStack() as stack:
        stack.enter_context(socket.create_connection(forbidden.getsockname()))
        assert await network_check.check_enforcement(sandbox, SERVICE) is Enforcement.ENFORCED


async def test_a_canary_that_is_out_of_reach_is_not_taken_for_a_firewall(sandbox, ports):
    ports[0].close()
    assert await network_check.check_enforcement(sandbox, SERVICE) is Enforcement.UNKNOWN
    # Here the pod died after it had given its address.
    assert await sandbox.try_canary("127.0.0.1", canary.PORTS) is Enforcement.UNKNOWN
    assert await sandbox.try_canary("no address", canary.PORTS) is Enforcement.UNKNOWN
    assert network_check.enforcement_error(Enforcement.UNKNOWN, REQUIRED).cause == "CanaryUnreachable"


@pytest.mark.parametrize("reason", [REQUIRED, EXPECTED])
async def test_a_pod_that_starts_open_waits_for_its_policy(sandbox, ports, reason):
    _, forbidden = ports
    forbidden.listen()
    check = asyncio.create_task(network_check.check_enforcement(sandbox, SERVICE | reason))
    forbidden.setblocking(False)
    # More connections than one check makes show that it has found the port open, and tries again.
    for _ in range(5):
        connection, _ = await asyncio.wait_for(asyncio.get_running_loop().sock_accept(forbidden), 30)
        connection.close()
    forbidden.close()
    assert await check is Enforcement.ENFORCED
