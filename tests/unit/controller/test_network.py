"""What a run's NetworkPolicy lets through, read as the Kubernetes documentation says a plugin must."""

from ipaddress import ip_address, ip_network

import pytest

from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.controller.network.egress import egress_of
from aos_operator.controller.network.lookup import Resolved
from aos_operator.controller.network.own_addresses import OwnAddresses
from aos_operator.controller.settings import DnsSettings
from aos_operator.outbound import relay
from aos_operator.planning.egress import CLOSED, PUBLIC, EgressScope
from aos_operator.protocol import canary
from tests.runs import run
from tests.unit.controller.settings import SETTINGS

CANARY = ("aos-system", SETTINGS.canary_labels)
DNS = ("kube-system", {"k8s-app": "kube-dns"})
ALL_PRIVATE = OwnAddresses()
VLLM = ("models", {"app": "vllm"})


def service(cluster_ip="10.96.0.7"):
    ports = [
        {"protocol": "TCP", "port": 80, "targetPort": 8000},
        {"protocol": "TCP", "port": 9, "targetPort": 9},
    ]
    spec = {"clusterIP": cluster_ip, "selector": VLLM[1], "ports": ports}
    return Resolved(
        () if cluster_ip == "None" else (cluster_ip,), {"metadata": {"namespace": VLLM[0]}, "spec": spec}
    )


def keyed(url):
    return {"name": "m", "url": url, "keySecretRef": {"name": "key", "key": "key"}}


def egress(reach, found=None, url=None, in_use=None, **network):
    return egress_for({"model": url and keyed(url), "network": network}, reach, found, in_use)


def egress_for(fields, reach, found=None, in_use=None, settings=SETTINGS, own=ALL_PRIVATE, **options):
    spec = parse_spec(RunSpec, run(**fields)["spec"])
    return egress_of(spec, reach, settings, found or {}, in_use or {}, ["169.254.20.10"], own, **options)


def reaches(egress, target, port):
    def is_peer(peer):
        if block := peer.get("ipBlock"):
            whole, parts = ip_network(block["cidr"]), list(map(ip_network, block.get("except", [])))
            assert all(it.subnet_of(whole) and it != whole for it in parts)
            return isinstance(target, str) and [ip_address(target) in it for it in (whole, *parts)] == [
                True,
                *[False] * len(parts),
            ]
        (namespace,) = peer["namespaceSelector"]["matchLabels"].values()
        return target[0] == namespace and peer["podSelector"]["matchLabels"].items() <= target[1].items()

    return any(
        (not rule.get("to") or any(map(is_peer, rule["to"])))
        and (not rule.get("ports") or port in [it["port"] for it in rule["ports"]])
        for rule in egress.rules
    )


@pytest.mark.parametrize(
    "target",
    [
        *("10.0.0.1", "172.31.0.1", "192.168.1.1", "100.100.100.200", "169.254.169.254", "168.63.129.16"),
        *("fd00:ec2::254", "fe80::1", "64:ff9b::a00:5", "34.118.224.1", VLLM, CANARY),
    ],
)
def test_nothing_private_is_open_in_any_mode(target):
    everything = [{"cidr": "0.0.0.0/0"}, {"cidr": "::/0"}]
    ipv6_only = egress_for({}, PUBLIC, own=OwnAddresses(is_ipv6_only=True))
    for it in (ipv6_only, egress(CLOSED, mode="AllowList", allow=everything)):
        assert reaches(it, "203.0.113.1", 443)
        assert reaches(it, "2001:db8::1", 443)
        assert not reaches(it, target, 80)


def test_where_pods_have_ipv4_public_opens_ipv6_only_if_the_run_asks():
    assert [reaches(egress(PUBLIC), it, 443) for it in ("203.0.113.1", "2001:db8::1")] == [True, False]
    assert reaches(egress(PUBLIC, allow=[{"cidr": "::/0"}]), "2001:db8::1", 443)


@pytest.mark.parametrize(("others", "is_pinned"), [((), True), (("203.0.113.1",), False)])
def test_a_model_stays_open_at_its_ipv6_address(others, is_pinned):
    it = egress(PUBLIC, {"m.example": Resolved(("2001:db8::1", *others))}, "https://m.example")
    assert [reaches(it, f"2001:db8::{last}", 443) for last in (1, 2)] == [True, False]
    assert bool(it.pinned) == is_pinned


def test_only_one_of_the_canarys_ports_is_open():
    assert [reaches(egress(CLOSED), CANARY, port) for port in canary.PORTS] == [True, False]


def test_model_only_opens_the_models_port_and_no_dns():
    found, in_use = {"api.example": Resolved(("203.0.113.1",))}, {"api.example": ["203.0.113.9"]}
    it = egress(CLOSED, found, "https://API.example/v1", in_use, mode="ModelOnly")
    assert it.pinned == {"api.example": ("203.0.113.1",)}
    assert reaches(it, "203.0.113.1", 443)
    assert reaches(it, "203.0.113.9", 443)  # a running pod still has that one
    assert not any(reaches(it, *one) for one in [("203.0.113.1", 22), ("203.0.113.2", 443), (DNS, 53)])


def test_a_name_with_no_address_opens_nothing():
    assert not reaches(egress(CLOSED, {"gone": Resolved()}, "https://gone"), "203.0.113.1", 443)


def test_public_leaves_a_public_model_to_dns_and_opens_a_private_one():
    hosted = egress(PUBLIC, {"m.example": Resolved(("203.0.113.1",))}, "https://m.example")
    assert (hosted.pinned, reaches(hosted, DNS, 53), reaches(hosted, "169.254.20.10", 53)) == ({}, True, True)
    private = egress(PUBLIC, {"m.example": Resolved(("10.1.2.3",))}, "http://m.example:8000")
    assert [reaches(private, "10.1.2.3", port) for port in (8000, 22)] == [True, False]


def test_a_service_is_opened_by_its_pods_own_port():
    it = egress(CLOSED, {"vllm": service()}, "http://vllm/v1")
    assert [reaches(it, VLLM, port) for port in (8000, 80, 9)] == [True, False, False]
    assert not reaches(egress(CLOSED, {"vllm": service()}, "http://vllm:81/v1"), VLLM, 8000)
    headless = egress(CLOSED, {"vllm": service("None")}, "http://vllm:8000/v1")
    assert reaches(headless, VLLM, 8000)
    assert reaches(headless, DNS, 53)


KEYLESS = {"name": "m", "url": "http://m.example:8000/v1"}


@pytest.mark.parametrize("fields", [{"model": KEYLESS}, {"grading": {"judge": KEYLESS}}])
@pytest.mark.parametrize("reach", [CLOSED, PUBLIC, EgressScope(False, frozenset({"m.example"}))])
@pytest.mark.parametrize(
    ("found", "target"),
    [(service(), VLLM), *((Resolved((it,)), it) for it in ("10.1.2.3", "203.0.113.1", "2001:db8::1"))],
)
def test_an_endpoint_with_no_key_is_closed_and_the_relay_is_open(fields, reach, found, target):
    ranges = {"network": {"allow": [{"cidr": "10.1.0.0/16"}, {"cidr": "0.0.0.0/0"}]}}
    for spec in (fields, fields | ranges):
        beside, machine = (
            egress_for(spec, reach, {"m.example": found}, is_machine=it) for it in (False, True)
        )
        assert [reaches(it, target, 8000) for it in (beside, machine)] == [False, False]
        assert [reaches(it, CANARY, relay.PORT) for it in (beside, machine)] == [True, False]


def test_a_public_endpoint_with_no_key_stays_closed_at_the_addresses_that_pods_were_given():
    found, in_use = {"m.example": Resolved(("203.0.113.1",))}, {"m.example": ["203.0.113.9"]}
    it = egress_for({"model": KEYLESS}, PUBLIC, found, in_use)
    assert it.pinned == {"m.example": ("203.0.113.1",)}
    assert [reaches(it, f"203.0.113.{last}", 8000) for last in (1, 9, 2)] == [False, False, True]


def test_a_key_for_the_model_does_not_open_a_judge_that_has_none_on_the_same_server():
    fields = {"model": keyed(KEYLESS["url"]), "grading": {"judge": KEYLESS}}
    assert not reaches(egress_for(fields, CLOSED, {"m.example": service("None")}), VLLM, 8000)


def test_a_run_may_open_its_keyless_endpoint_by_name_and_then_needs_no_relay():
    fields = {"model": KEYLESS, "network": {"allow": [{"host": "m.example", "ports": [8000]}]}}
    it = egress_for(fields, PUBLIC, {"m.example": Resolved(("10.1.2.3",))})
    assert (reaches(it, "10.1.2.3", 8000), reaches(it, CANARY, relay.PORT)) == (True, False)


@pytest.mark.parametrize(
    ("labels", "expected"), [({}, [True, True, False]), ({"own": "dns"}, [False, False, True])]
)
def test_dns_is_open_at_both_usual_kinds_of_pod_unless_the_chart_names_others(labels, expected):
    dns = DnsSettings(namespace="kube-system", pod_labels=labels)
    settings = SETTINGS.model_copy(update={"network": SETTINGS.network.model_copy(update={"dns": dns})})
    it = egress_for({}, PUBLIC, settings=settings)
    pods = [{"k8s-app": "kube-dns"}, {"k8s-app": "node-local-dns"}, {"own": "dns"}]
    assert [reaches(it, ("kube-system", one), 53) for one in pods] == expected


def test_allow_opens_what_it_names():
    allow = [{"cidr": "10.1.0.0/16", "ports": [5432]}, {"namespace": "models", "podLabels": {"app": "vllm"}}]
    it = egress(CLOSED, mode="AllowList", allow=allow)
    assert reaches(it, "10.1.9.9", 5432)
    assert reaches(it, VLLM, 1)
    assert reaches(it, DNS, 53)
    assert not any(reaches(it, *one) for one in [("10.1.9.9", 22), ("10.2.0.1", 5432), (("models", {}), 1)])


def test_a_private_host_that_the_run_allows_stays_open_to_a_task_that_names_it_too():
    it = egress(
        EgressScope(False, frozenset({"a.b"})), {"a.b": Resolved(("10.0.0.1",))}, allow=[{"host": "a.b"}]
    )
    assert (it.pinned, reaches(it, "10.0.0.1", 443)) == ({"a.b": ("10.0.0.1",)}, True)


def test_a_tasks_own_hosts_open_nothing_private():
    found = {"a.example": Resolved(("10.0.0.1", "203.0.113.1")), "vllm": service()}
    it = egress(EgressScope(False, frozenset(found)), found)
    assert [reaches(it, *one) for one in [("203.0.113.1", 1), ("10.0.0.1", 1), (VLLM, 8000)]] == [
        True,
        False,
        False,
    ]
