"""Resolves a host name to a Service or to addresses, so that a NetworkPolicy can name it."""

import asyncio
import re
import socket
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from aos_operator.controller.kube.client import ApiError, Kube
from aos_operator.controller.kube.objects import SERVICES, Key, Object

_DNS_TIMEOUT_SECONDS = 10.0
_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SERVICE_NAME = re.compile(f"(?P<name>{_LABEL})([.](?P<namespace>{_LABEL})(?P<svc>[.]svc([.].*)?)?)?")


class Resolved(NamedTuple):
    addresses: tuple[str, ...] = ()
    service: Object | None = None  # set only for a Service that selects pods
    is_opaque: bool = False  # a Service whose pods are unknown: it has no selector, or may not be read
    full_name: str = ""  # a name or an address that means the same in any namespace; empty if the host does


async def look_up(kube: Kube, host: str, namespace: str, aliases_left: int = 3) -> Resolved:
    """Resolves `host` as a pod in `namespace` would.

    `aliases_left` bounds a chain of ExternalName Services.
    """
    if is_address(host):
        return Resolved((host,))
    if name := _SERVICE_NAME.fullmatch(host):
        key = Key(name["namespace"] or namespace, name["name"])
        full_name = f"{key.name}.{key.namespace}.svc"
        try:
            service = await kube.get(SERVICES, key)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            service = None
            if addresses := await _addresses_of(full_name):
                return Resolved(addresses, is_opaque=True, full_name=full_name)
        if service and "externalName" in service["spec"]:
            alias = service["spec"]["externalName"].rstrip(".")
            found = await look_up(kube, alias, namespace, aliases_left - 1) if aliases_left else Resolved()
            return found._replace(full_name=found.full_name or alias)
        if service:
            addresses = tuple(filter(is_address, service["spec"].get("clusterIPs", [])))
            # A Service keeps its address for life, which saves a look-up for each connection.
            found = Resolved(addresses, full_name=addresses[0] if addresses else full_name)
            selects = service["spec"].get("selector")
            return found._replace(service=service) if selects else found._replace(is_opaque=True)
    return Resolved(await _addresses_of(host))


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def nameservers() -> list[str]:
    """Returns the operator's own DNS servers, which every pod of the cluster shares."""
    with suppress(OSError):
        listed = re.findall(r"^nameserver\s+([^\s%]+)", Path("/etc/resolv.conf").read_text(), re.MULTILINE)
        return [it for it in listed if is_address(it) and not ip_address(it).is_loopback]
    return []


async def _addresses_of(host: str) -> tuple[str, ...]:
    try:
        async with asyncio.timeout(_DNS_TIMEOUT_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return ()
    return tuple(sorted({str(it[4][0]) for it in found}))
