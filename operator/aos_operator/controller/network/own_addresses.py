"""Reads the public addresses that belong to the cluster itself, once for all runs."""

import asyncio
import math
import time
from http import HTTPStatus
from typing import NamedTuple

from aos_operator.controller.kube.client import ApiError, Kube
from aos_operator.controller.kube.objects import ENDPOINT_SLICES, NODES, PODS, SERVICE_CIDRS, SERVICES, Key
from aos_operator.controller.settings import Settings
from aos_operator.planning import cluster_ranges

_MAX_AGE_SECONDS = 60.0


class OwnAddresses(NamedTuple):
    ranges: tuple[str, ...] = ()
    is_ipv6_only: bool = False


class OwnAddressCache:
    """Reads only when a policy is written, so an idle operator lists no nodes."""

    def __init__(self) -> None:
        self._reading = asyncio.Lock()
        self._found, self._read_at = OwnAddresses(), -math.inf

    async def get(self, kube: Kube, settings: Settings) -> OwnAddresses:
        """Raises ApiError if they cannot be read, since a policy without them would leave them open."""
        async with self._reading:
            if time.monotonic() - self._read_at > _MAX_AGE_SECONDS:
                self._found, self._read_at = await _read(kube, settings), time.monotonic()
            return self._found


async def _read(kube: Kube, settings: Settings) -> OwnAddresses:
    # With `namespaces`, the operator may read nothing cluster-wide, and `aosctl install` has done so for it.
    stated = settings.network.cluster_ranges if settings.namespaces else await _read_cluster_wide(kube)
    pod_addresses, host_addresses = list[str](), list[str]()
    for labels in (settings.operator_labels, settings.canary_labels):
        selector = ",".join(f"{name}={value}" for name, value in labels.items())
        for pod in await kube.list_all(PODS, settings.namespace, selector):
            pod_addresses += [it["ip"] for it in pod["status"].get("podIPs", [])]
            host_addresses += [it["ip"] for it in pod["status"].get("hostIPs", [])]
    service = await kube.get(SERVICES, Key(settings.namespace, f"{settings.release}-canary"))
    service_addresses = service["spec"].get("clusterIPs", []) if service else []

    def compute() -> list[str]:
        known = cluster_ranges.public([*stated, *host_addresses])
        pods = cluster_ranges.pools(pod_addresses, known, cluster_ranges.POD_POOL_PREFIX)
        services = cluster_ranges.pools(service_addresses, known, cluster_ranges.SERVICE_POOL_PREFIX)
        return cluster_ranges.cover([*known, *pods, *services])

    is_ipv6_only = bool(pod_addresses) and all(":" in it for it in pod_addresses)
    return OwnAddresses(tuple(await asyncio.to_thread(compute)), is_ipv6_only)


async def _read_cluster_wide(kube: Kube) -> list[str]:
    api_server = await kube.get(ENDPOINT_SLICES, Key("default", "kubernetes"))
    stated = cluster_ranges.of_endpoint_slice(api_server or {})
    async for page in kube.pages(NODES, None, size=cluster_ranges.NODES_PER_PAGE):
        stated += [it for node in page.items for it in cluster_ranges.of_node(node)]
    try:
        stated += [
            it for one in await kube.list_all(SERVICE_CIDRS, "") for it in cluster_ranges.of_service_cidr(one)
        ]
    except ApiError as error:
        # Kubernetes serves ServiceCIDRs since 1.33.
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return stated
