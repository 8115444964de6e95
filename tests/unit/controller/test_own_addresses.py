"""The cluster's own public addresses are closed in the policy that a run gets, with no option set."""

import asyncio
import random
from ipaddress import IPv4Address, ip_network
from types import SimpleNamespace

import pytest

from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.controller.kube import objects
from aos_operator.controller.kube.client import ApiError, Kube, Page
from aos_operator.controller.network import own_addresses
from aos_operator.controller.network.egress import Egress
from aos_operator.controller.network.manager import NetworkPolicyManager
from aos_operator.planning import cluster_ranges
from aos_operator.planning.egress import PUBLIC
from tests.runs import run
from tests.unit.controller.settings import SETTINGS
from tests.unit.controller.test_network import reaches

pytestmark = pytest.mark.anyio


def node(*addresses, pod_ranges=()):
    listed = [{"type": "ExternalIP", "address": it} for it in addresses]
    return {"spec": {"podCIDRs": list(pod_ranges)}, "status": {"addresses": listed}}


class Cluster:
    """Stands in for Kube. A kind's entry in `lists` is its objects, or the status that refuses them."""

    list_all = Kube.list_all

    def __init__(self, pod_addresses=("10.1.0.5",), service_address="10.96.0.9", **network):
        pod = {"status": {"podIPs": [{"ip": it} for it in pod_addresses]}}
        self.lists = {objects.PODS: [pod], objects.NODES: [], objects.SERVICE_CIDRS: 404}
        self.objects = {objects.SERVICES: {"spec": {"clusterIPs": [service_address]}}}
        self.listed, self.policy = [], None
        values = SETTINGS.network.model_copy(update={"closed_ranges": [], **network})
        self.services = SimpleNamespace(
            kube=self,
            settings=SETTINGS.model_copy(update={"network": values, "namespaces": ["a"] if network else []}),
            caches=SimpleNamespace(pods=SimpleNamespace(of_run=lambda _: [])),
            own_addresses=own_addresses.OwnAddressCache(),
        )

    async def pages(self, kind, *_, **__):
        self.listed.append(kind)
        await asyncio.sleep(0)
        if isinstance(found := self.lists[kind], int):
            raise ApiError(found, "refused")
        for it in found:
            yield Page([it], 1)

    async def get(self, kind, _):
        return self.objects.get(kind)

    async def create(self, _, created):
        if created.get("spec", {}).get("egress"):
            self.policy = Egress(created["spec"]["egress"], {})
        return created

    async def open_among(self, *addresses):
        resource = run() | {"metadata": {"namespace": "a", "name": "r", "uid": "u"}}
        manager = NetworkPolicyManager(self.services, resource, parse_spec(RunSpec, resource["spec"]))
        await manager.pod_network(PUBLIC)
        return [it for it in addresses if reaches(self.policy, it, 8473)]


async def test_nodes_pods_services_and_the_api_server_are_closed():
    cluster = Cluster(["192.0.2.5"])
    cluster.lists[objects.NODES] = [node("203.0.113.1", "a.name"), node(pod_ranges=["192.0.2.0/25"])]
    cluster.lists[objects.SERVICE_CIDRS] = [{"spec": {"cidrs": ["198.51.100.0/24"]}}]
    cluster.objects[objects.ENDPOINT_SLICES] = {"endpoints": [{"addresses": ["203.0.113.7"]}]}
    own, others = ["203.0.113.1", "192.0.2.99", "198.51.100.9", "203.0.113.7"], ["203.0.113.2", "192.0.2.200"]
    assert await cluster.open_among(*own, *others) == others


async def test_ranges_that_no_object_states_are_closed_around_the_canary():
    cluster = Cluster(["203.0.113.5"], "34.118.230.9")
    assert await cluster.open_among("203.0.7.7", "34.118.224.1", "34.118.240.1") == ["34.118.240.1"]


async def test_a_cluster_with_no_ipv4_has_the_ipv6_internet_and_not_its_own_pods():
    cluster = Cluster(["2001:db8:0:1:a::5"], "fd00::9")
    cluster.lists[objects.NODES] = [node("2001:db8:0:1::1"), node("2001:db8:7:2::1", "203.0.113.1")]
    own = ["2001:db8:0:1:a::5", "2001:db8:7:2:b::6", "64:ff9b::203.0.113.1"]
    assert await cluster.open_among(*own, "2001:db8:9::1") == ["2001:db8:9::1"]


async def test_a_dual_stack_clusters_pods_are_closed_wherever_their_ipv6_addresses_are():
    assert await Cluster(["10.1.0.5", "2001:db8::5"]).open_among("2001:db8:9::1") == []


async def test_with_namespaces_the_charts_ranges_are_closed_and_no_node_is_read():
    cluster = Cluster(cluster_ranges=["203.0.113.1/32"])
    assert await cluster.open_among("203.0.113.1", "203.0.113.2") == ["203.0.113.2"]
    assert set(cluster.listed) == {objects.PODS}


async def test_runs_share_one_read_until_it_is_old(monkeypatch):
    cluster = Cluster()
    await asyncio.gather(*(cluster.open_among() for _ in range(3)))
    assert cluster.listed.count(objects.NODES) == 1
    cluster.lists[objects.NODES] = [node("203.0.113.1")]
    monkeypatch.setattr(own_addresses, "_MAX_AGE_SECONDS", -1)
    assert await cluster.open_among("203.0.113.1") == []


@pytest.mark.parametrize("kind", [objects.NODES, objects.SERVICE_CIDRS, objects.PODS])
async def test_nothing_is_opened_if_the_addresses_cannot_be_read(kind):
    cluster = Cluster()
    cluster.lists[kind] = 403
    with pytest.raises(ApiError):
        await cluster.open_among()
    assert cluster.policy is None


@pytest.mark.parametrize(("count", "is_exact"), [(1000, True), (1500, False)])
def test_too_many_ranges_are_joined_and_none_is_dropped(count, is_exact):
    numbers = random.Random(0).sample(range(34 << 24, 36 << 24), count)
    own = cluster_ranges.public([*(str(IPv4Address(it)) for it in numbers), "10.0.0.1"])
    closed = list(map(ip_network, cluster_ranges.cover(own)))
    assert len(closed) <= cluster_ranges.MAX_RANGES
    assert all(cluster_ranges.is_within(it, closed) for it in own)
    size = sum(it.num_addresses for it in closed)
    assert size == count if is_exact else size < 1 << 23
