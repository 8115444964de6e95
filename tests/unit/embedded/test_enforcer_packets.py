"""The enforcer's rules in a real kernel, tested with real packets."""

import random
import threading
from ipaddress import IPv4Address, IPv4Network, ip_address, ip_network
from itertools import permutations, product

import pytest

from aos_operator.api.ranges import PRIVATE_IPV4
from aos_operator.embedded.enforcer import rules
from aos_operator.embedded.enforcer.objects import read_pod, read_policy
from aos_operator.host import packages, privileges
from tests.unit.embedded.small_node import NODE, PORTS, SmallNode

pytestmark = pytest.mark.skipif(
    not privileges.is_root() or bool(privileges.why_host_unsupported() or packages.missing_packages()),
    reason="needs root, and the packages that `aosctl cluster up` installs",
)
A, B, C, REMOTE = "10.213.0.2", "10.213.0.3", "10.213.0.4", "10.213.2.2"
PUBLIC, PRIVATE, PUBLIC_LAN = "203.0.113.9", "192.168.7.7", "198.51.100.7"
LINKS = {A: "vetha", B: "vethb", C: "vethc"}
OUTSIDE = rules.Outside((*PRIVATE_IPV4, IPv4Network("198.51.100.0/24")), (IPv4Network(NODE),))
# How long a packet is given to show that it was not dropped.
PATIENCE = 0.3


@pytest.fixture
def node():
    node = SmallNode()
    with node.stack:
        others = {REMOTE: "node2", PUBLIC: "public", PRIVATE: "private", PUBLIC_LAN: "lan"}
        for address, link in (LINKS | others).items():
            node.attach(address, link)
        yield node


def pod(namespace="one", web=80, **labels):
    containers = [{"ports": [{"name": "web", "containerPort": web}]}]
    return {"metadata": {"namespace": namespace, "labels": labels}, "spec": {"containers": containers}}


def policy(namespace="one", **spec):
    types = [it.title() for it in ("ingress", "egress") if it in spec]
    return {"metadata": {"namespace": namespace}, "spec": {"podSelector": {}, "policyTypes": types} | spec}


def table(pods, policies=(), namespaces=None, links=LINKS):
    endpoints = {IPv4Address(at): rules.Endpoint(read_pod(it), links.get(at, "")) for at, it in pods.items()}
    return rules.table(endpoints, namespaces or {}, list(map(read_policy, policies)), OUTSIDE)


def to(cidr):
    return [{"to": [{"ipBlock": {"cidr": cidr}}]}]


class Scene:
    """Random pods and policies, and what Kubernetes's documentation says that they allow."""

    def __init__(self, chance):
        self._chance = chance
        self.namespaces = {it: self._labels() for it in ("one", "two")}
        self.pods = {
            it: pod(self._namespace(), chance.choice([80, 81]), **self._labels()) for it in (*LINKS, REMOTE)
        }
        self.policies = self._some(self._policy, 4)

    def allows(self, source, target, port):
        return source == NODE or all(
            self._side_allows(own, other, target, port, direction, side)
            for own, other, direction, side in (
                (source, target, "egress", "to"),
                (target, source, "ingress", "from"),
            )
            if own in LINKS
        )

    def _side_allows(self, own, other, target, port, direction, side):
        metadata = self.pods[own]["metadata"]
        specs = [
            it["spec"]
            for it in self.policies
            if it["metadata"]["namespace"] == metadata["namespace"]
            and direction.title() in it["spec"]["policyTypes"]
            and self._matches(it["spec"]["podSelector"], metadata["labels"])
        ]
        return not specs or any(
            (not rule[side] or any(self._is_peer(it, other, metadata["namespace"]) for it in rule[side]))
            and (not rule["ports"] or any(self._is_port(it, target, *port) for it in rule["ports"]))
            for spec in specs
            for rule in spec[direction]
        )

    def _is_peer(self, peer, address, own_namespace):
        if block := peer.get("ipBlock"):
            holds = [ip_address(address) in ip_network(it) for it in (block["cidr"], *block["except"])]
            return holds[0] and not any(holds[1:])
        if address not in self.pods:
            return False
        namespace, labels = self.pods[address]["metadata"].values()
        if "namespaceSelector" in peer:
            is_inside = self._matches(peer["namespaceSelector"], self.namespaces[namespace])
        else:
            is_inside = namespace == own_namespace
        return is_inside and self._matches(peer.get("podSelector", {}), labels)

    def _is_port(self, given, target, protocol, number):
        if given["protocol"] != protocol or "port" not in given:
            return given["protocol"] == protocol
        if given["port"] == "web":
            named = self.pods[target]["spec"]["containers"][0]["ports"] if target in self.pods else []
            return protocol == "TCP" and any(it["containerPort"] == number for it in named)
        return given["port"] <= number <= given.get("endPort", given["port"])

    @staticmethod
    def _matches(selector, labels):
        tests = {
            "In": lambda key, values: key in labels and labels[key] in values,
            "NotIn": lambda key, values: key not in labels or labels[key] not in values,
            "Exists": lambda key, _: key in labels,
            "DoesNotExist": lambda key, _: key not in labels,
        }
        return selector.get("matchLabels", {}).items() <= labels.items() and all(
            tests[it["operator"]](it["key"], it.get("values")) for it in selector.get("matchExpressions", ())
        )

    def _some(self, make, most):
        return [make() for _ in range(self._chance.randint(0, most))]

    def _namespace(self):
        return self._chance.choice(["one", "one", "two"])

    def _labels(self):
        return {key: self._chance.choice("xy") for key in "ab" if self._chance.random() < 0.6}

    def _selector(self):
        choice = self._chance.choice
        operator = choice(["In", "NotIn", "Exists", "DoesNotExist"])
        values = {"values": choice([["x"], ["x", "y"]])} if operator.endswith("In") else {}
        labels = {"matchLabels": {choice("ab"): choice("xy")}}
        expressions = {"matchExpressions": [{"key": choice("ab"), "operator": operator} | values]}
        return choice([{}, labels, expressions, expressions, labels | expressions])

    def _peer(self):
        blocks = [
            ("0.0.0.0/0", []),
            ("0.0.0.0/0", ["10.0.0.0/8", "198.18.0.0/15"]),
            ("10.213.0.0/16", [f"{B}/32", "10.213.2.0/24"]),
            (f"{PUBLIC}/32", []),
            ("::/0", []),
        ]
        cidr, exceptions = self._chance.choice(blocks)
        pods, namespaces = {"podSelector": self._selector()}, {"namespaceSelector": self._selector()}
        block = {"ipBlock": {"cidr": cidr, "except": exceptions}}
        return self._chance.choice([pods, namespaces, pods | namespaces, block])

    def _port(self):
        ports = [{}, {"port": 80}, {"port": 81, "endPort": 90}, {"port": 80, "endPort": 89}, {"port": "web"}]
        return {"protocol": self._chance.choice(["TCP", "TCP", "UDP", "SCTP"])} | self._chance.choice(ports)

    def _rules(self, side):
        return self._some(lambda: {side: self._some(self._peer, 2), "ports": self._some(self._port, 2)}, 2)

    def _policy(self):
        return policy(
            self._namespace(),
            podSelector=self._selector(),
            ingress=self._rules("from"),
            egress=self._rules("to"),
            policyTypes=self._chance.choice([["Ingress"], ["Egress"], ["Ingress", "Egress"]]),
        )


@pytest.mark.parametrize("seed", [0, *(pytest.param(it, marks=pytest.mark.slow) for it in range(1, 5))])
def test_random_policies_allow_exactly_what_kubernetes_says_as_they_replace_each_other(node, seed):
    chance, seen = random.Random(seed), set()
    for _ in range(40):
        scene = Scene(chance)
        node.install(table(scene.pods, scene.policies, scene.namespaces))
        for (source, target), port in product(permutations([*scene.pods, PUBLIC, NODE], 2), PORTS):
            expected = "open" if scene.allows(source, target, port) else "refused"
            assert node.send(source, target, port) == expected, (source, target, port, vars(scene))
            seen.add(expected)
    assert seen == {"open", "refused"}


def test_a_pod_that_is_not_in_the_table_has_no_network_and_is_not_turned_away(node):
    node.install(table({B: pod(), C: pod()}, [policy(ingress=[{"from": [{"podSelector": {}}]}])]))
    for source, target in ((A, B), (B, A), (A, NODE), (A, PUBLIC), (REMOTE, B)):
        assert node.send(source, target, patience=PATIENCE) == "silent"
    assert (node.send(C, B), node.send(NODE, A)) == ("open", "open")


def test_a_pod_does_not_inherit_the_rules_of_an_earlier_one_with_its_address(node):
    node.install(table({A: pod()}))
    assert node.send(A, PUBLIC) == "open"
    node.attach(A, "vethnew")
    assert node.send(A, PUBLIC, patience=PATIENCE) == node.send(PUBLIC, A, patience=PATIENCE) == "silent"


def test_a_pod_cannot_send_as_another(node):
    node.install(table({A: pod(), B: pod("two")}, [policy(egress=[])]))
    node.hosts[A].ip(f"address add {B} dev eth0", f"route replace default via {NODE} dev eth0 onlink src {B}")
    assert node.send(A, PUBLIC, ("UDP", 80), patience=PATIENCE) == "silent"
    assert node.send(B, PUBLIC, ("UDP", 80)) == "open"


def test_a_connection_survives_a_restart_and_ends_with_its_policy(node):
    allowed = table({A: pod()}, [policy(egress=to(f"{PUBLIC}/32"))])
    node.install(allowed)
    client, server = node.connect(A, PUBLIC)
    node.install(allowed, is_restart=True)
    client.send(b"1")
    assert server.recv(1) == b"1"

    node.install(table({A: pod()}, [policy(egress=[])]))
    client.send(b"2")
    with pytest.raises(ConnectionResetError):
        client.recv(1)


def test_restarts_open_nothing(node):
    closed = table({A: pod()}, [policy(egress=[])])
    node.install(closed)
    restarts = threading.Thread(target=lambda: [node.install(closed, is_restart=True) for _ in range(30)])
    restarts.start()
    outcomes = {node.send(A, PUBLIC, ("UDP", 80), PATIENCE)}
    while restarts.is_alive():
        outcomes.add(node.send(A, PUBLIC, ("UDP", 80), PATIENCE))
    assert outcomes - {"silent"} == {"refused"}


@pytest.mark.parametrize(
    ("egress", "reached"),
    [
        (None, {PUBLIC}),
        (to("0.0.0.0/0"), {PUBLIC}),
        (to("192.0.0.0/2"), {PUBLIC}),
        (to(f"{PRIVATE}/32"), {PRIVATE}),
        (to("192.168.0.0/16") + to("0.0.0.0/0"), {PUBLIC, PRIVATE}),
        (to("198.51.100.0/24"), {PUBLIC_LAN}),
        ([to(f"{PRIVATE}/32")[0] | {"ports": [{"port": 81}]}, *to("0.0.0.0/0")], {PUBLIC}),
        ([{}], {PUBLIC, PRIVATE, PUBLIC_LAN}),
    ],
)
def test_a_closed_range_is_open_only_to_a_policy_that_names_it(node, egress, reached):
    node.install(table({A: pod()}, [] if egress is None else [policy(egress=egress)]))
    assert {it for it in (PUBLIC, PRIVATE, PUBLIC_LAN) if node.send(A, it) == "open"} == reached
    assert node.send(NODE, PRIVATE) == "open"


def test_a_policy_that_is_not_understood_closes_its_pods(node):
    pods = {A: pod(app="a"), B: pod()}
    spec = {"podSelector": {"matchLabels": {"app": "a"}}, "egress": [{"hosts": ["a.test"]}]}
    node.install(table(pods, [policy(**spec)]))
    assert [node.send(*it) for it in ((A, PUBLIC), (B, A), (B, PUBLIC))] == ["refused", "refused", "open"]
