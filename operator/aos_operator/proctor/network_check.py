"""Checks the pod's network isolation before any agent runs.

There are two checks: that the cluster enforces the pod's NetworkPolicy, and that the installation's proxy
requires credentials. The sandbox shares the pod's network, so only its lack of credentials keeps it from
using the proxy.
"""

import asyncio
import time
from collections.abc import Mapping
from contextlib import closing
from urllib.parse import urlsplit

from aos_operator.outbound.route import CA_VARIABLE, PROXY_VARIABLE, host_and_port, tls_context
from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.protocol import canary
from aos_operator.protocol.messages import PROXY_CHECK_VARIABLE
from aos_operator.stream.events import Interrupted
from aos_operator.stream.terms import Cause, Enforcement
from aos_operator.stream.text import one_line

MAX_WAIT_SECONDS = 10.0
_DENIED_STATUSES = ("401", "403", "407")

# Some network plugins, such as EKS's, leave a new pod open until they have applied its policy. The second
# wait is for a cluster that is known to apply it in the end.
POLICY_DELAY_SECONDS, EXPECTED_POLICY_DELAY_SECONDS = 10.0, 30.0


async def check_proxy(environment: Mapping[str, str]) -> Interrupted | None:
    """Request a tunnel to the run's model endpoint without credentials, which the proxy must deny.

    Returns the event that interrupts the trial if the proxy allows the tunnel or is unusable.
    """
    if not (target := environment.get(PROXY_CHECK_VARIABLE)):
        return None
    proxy, deadline = environment[PROXY_VARIABLE], time.monotonic() + MAX_WAIT_SECONDS
    while True:
        try:
            status = await _request_tunnel(proxy, target, environment.get(CA_VARIABLE, ""))
            problem = f"it answered {status or 'nothing'}"
        except (OSError, ValueError) as error:
            status, problem = "", str(error) or type(error).__name__
        if status in _DENIED_STATUSES:
            return None
        if status.startswith("2"):
            host, port = host_and_port(proxy)
            message = (
                f"the proxy {proxy} serves this pod without credentials, so an agent could use it; make it"
                f" require them, or accept that by adding {{host: {host}, ports: [{port}]}} to network.allow"
            )
            return Interrupted(at=0, cause=Cause.NETWORK_NOT_ENFORCED, message=message)
        if time.monotonic() >= deadline:
            message = one_line(f"the proxy {proxy} (the chart's network.proxy.url) is not usable: {problem}")
            return Interrupted(at=0, cause="ProxyUnreachable", message=message)
        await asyncio.sleep(0.5)


async def _request_tunnel(proxy: str, target: str, ca_bundle: str) -> str:
    """Send a CONNECT request and return the response's status code."""
    tls = (tls_context(ca_bundle) or True) if urlsplit(proxy).scheme == "https" else None
    async with asyncio.timeout(MAX_WAIT_SECONDS):
        reader, writer = await asyncio.open_connection(*host_and_port(proxy), ssl=tls)
        with closing(writer):
            writer.write(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
            return (await reader.readline()).partition(b" ")[2][:3].decode(errors="replace")


async def check_enforcement(sandbox: Sandbox, environment: Mapping[str, str]) -> Enforcement:
    """Find out whether the policy of the sandbox's pod is enforced.

    Keeps trying only if enforcement is required or expected, since some clusters never pass the check.
    """
    wait = POLICY_DELAY_SECONDS if canary.REQUIRED_VARIABLE in environment else 0
    wait = EXPECTED_POLICY_DELAY_SECONDS if canary.EXPECTED_VARIABLE in environment else wait
    started = time.monotonic()
    while True:
        address = await canary.locate(environment.get(canary.ADDRESS_VARIABLE, ""), canary.PORTS.allowed)
        try:
            found = await sandbox.try_canary(address, canary.PORTS)
        except SandboxLostError:
            return Enforcement.UNKNOWN
        if found is Enforcement.ENFORCED or (waited := time.monotonic() - started) >= wait:
            return found
        await asyncio.sleep(min(0.5, 0.02 + waited / 2))


def enforcement_error(enforcement: Enforcement, environment: Mapping[str, str]) -> Interrupted | None:
    """Return the event that interrupts the trial if enforcement is required and was not confirmed."""
    if enforcement is Enforcement.ENFORCED or canary.REQUIRED_VARIABLE not in environment:
        return None
    if enforcement is Enforcement.UNKNOWN:
        message = "the sandbox did not reach the chart's canary, so its policy is untested; see that it runs"
        return Interrupted(at=0, cause="CanaryUnreachable", message=message)
    message = (
        "the cluster does not enforce the pod's NetworkPolicy, or another policy allows more; see"
        f" `aosctl doctor` for a fix, such as kube-network-policies, {environment[canary.REQUIRED_VARIABLE]}"
    )
    return Interrupted(at=0, cause=Cause.NETWORK_NOT_ENFORCED, message=message)
