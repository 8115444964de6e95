"""What the enforcer understands, and when it connects a pod."""

import json
from ipaddress import IPv4Address

import pytest

from aos_operator.api.ranges import NEVER_OPEN, PRIVATE_IPV4
from aos_operator.embedded.enforcer import attachments, nftables, rules
from aos_operator.embedded.enforcer.attachments import Attachment
from aos_operator.embedded.enforcer.objects import Direction, Pod, Selector, read_pod, read_policy
from aos_operator.embedded.enforcer.state import State
from aos_operator.host import lan

ADDRESS = IPv4Address("10.213.0.2")
LOCAL = Pod("one", {}, "node", None)


def policy(**spec):
    spec = {"podSelector": {"matchLabels": {"a": "b"}}, "policyTypes": ["Egress"]} | spec
    return read_policy({"metadata": {"namespace": "one"}, "spec": spec})


CLOSED = policy(podSelector={})


def table(state, pods, attached=(), versions=None):
    return state.table(
        pods=pods,
        namespaces={},
        policy_versions=versions or {},
        attachments=attached,
        outside=rules.Outside(()),
    )


def verdicts(table):
    return [it.partition(" : ")[2].split()[0] for it in table.sets["egress-of"].elements]


@pytest.mark.parametrize(
    ("spec", "word"),
    [
        ({"priority": 1}, "priority"),
        ({"policyTypes": ["Sideways"]}, "sideways"),
        ({"egress": [{"action": "Deny"}]}, "action"),
        ({"egress": [{"to": [{"serviceAccountSelector": {}}]}]}, "serviceAccountSelector"),
        ({"egress": [{"to": [{}]}]}, "empty"),
        ({"egress": [{"to": [{"ipBlock": {"cidr": "010.0.0.0/8"}}]}]}, "010.0.0.0"),
        ({"egress": [{"to": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["::ffff:a00:0/112"]}}]}]}, "mix"),
        ({"egress": [{"ports": [{"protocol": "ICMP"}]}]}, "ICMP"),
    ],
)
def test_what_is_not_understood_is_named_and_allows_nothing(spec, word):
    refused = policy(**spec)
    assert word in refused.refusal
    assert refused.rules == {Direction.INGRESS: (), Direction.EGRESS: ()}
    assert refused.selector == policy().selector


def test_a_selector_that_is_not_understood_closes_the_namespace():
    refused = policy(podSelector={"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["1"]}]})
    assert (refused.selector, "Gt" in refused.refusal) == (Selector(), True)


@pytest.mark.parametrize(
    ("phase", "spec", "address"),
    [("Pending", {}, ADDRESS), ("Succeeded", {}, None), ("Running", {"hostNetwork": True}, None)],
)
def test_an_address_is_a_pods_only_while_no_other_can_have_it(phase, spec, address):
    status = {"phase": phase, "podIP": str(ADDRESS)}
    pod = {"metadata": {"namespace": "one"}, "spec": {"containers": []} | spec, "status": status}
    assert read_pod(pod).address == address


def test_a_new_pod_gets_a_policy_that_the_watch_has_not_reported_yet():
    stored = []
    state = State("node", lambda _: list(stored))
    table(state, {"earlier": LOCAL})
    stored.append(CLOSED)
    attached = [Attachment("new", "veth1", ADDRESS)]
    assert verdicts(table(state, {"earlier": LOCAL}, attached)) == []
    assert verdicts(table(state, {"earlier": LOCAL, "new": LOCAL}, attached)) == ["goto"]


def test_policies_are_read_again_only_when_they_change():
    answers = [[], [CLOSED], []]
    state, attached = State("node", lambda _: answers.pop(0)), [Attachment("a", "veth1", ADDRESS)]
    one = {"policy": ("one", "1")}
    history = [{}, {}, one, one | {"other": ("two", "2")}, {}]
    found = [verdicts(table(state, {"a": LOCAL}, attached, it)) for it in history]
    assert found == [["accept"], ["accept"], ["goto"], ["goto"], ["accept"]]


def test_an_address_in_doubt_belongs_to_no_pod():
    state, remote = State("node", lambda _: []), Pod("one", {}, "other", ADDRESS)
    reused = [Attachment("old", "veth1", ADDRESS), Attachment("unseen", "veth2", ADDRESS)]
    assert table(state, {"a": remote}).sets["pods"].elements == {str(ADDRESS)}
    assert not table(state, {"a": remote, "b": remote}).sets["pods"].elements
    assert not table(state, {"old": LOCAL}, reused).sets["pods"].elements


def test_another_pod_under_the_same_policies_only_adds_elements():
    state, pods = State("node", lambda _: [CLOSED]), {"a": LOCAL, "b": LOCAL}
    attached = [Attachment("a", "veth1", ADDRESS), Attachment("b", "veth2", ADDRESS + 1)]
    before, after = table(state, pods, attached[:1]), table(state, pods, attached)
    assert {tuple(it.split()[:2]) for it in nftables.commands(before, after)} == {("add", "element")}
    assert not list(nftables.commands(after, after))


def test_attachments_follow_the_cni_librarys_results(tmp_path):
    result = {
        "cniArgs": [["K8S_POD_UID", "a"]],
        "result": {
            "interfaces": [{"name": "veth1"}, {"name": "eth0", "sandbox": "/run/netns/a"}],
            "ips": [{"address": f"{ADDRESS}/20"}],
        },
    }
    following, file = attachments.follow(tmp_path), tmp_path / "pods-a-eth0"
    file.touch()
    assert next(following) == ()
    file.write_text(json.dumps(result))
    assert next(following) == (Attachment("a", "veth1", ADDRESS),)
    file.unlink()
    assert next(following) == ()


def test_the_hosts_subnets_add_to_the_private_ranges_only_where_they_are_public():
    addresses = [{"local": it, "prefixlen": 24} for it in ("192.168.1.20", "203.0.113.7", "203.0.113.8")]
    assert list(map(str, lan.public_subnets([{"addr_info": addresses}, {}]))) == ["203.0.113.0/24"]


def test_what_is_never_open_is_private():
    assert all(any(map(it.subnet_of, PRIVATE_IPV4)) for it in NEVER_OPEN)
