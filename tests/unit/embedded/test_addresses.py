from ipaddress import IPv4Network

import pytest

from aos_operator.embedded.addresses import DEFAULT_NODE_SUBNET, check_no_conflict, node_subnet
from aos_operator.errors import SetupError

SUBNET = IPv4Network("172.30.9.4/30")
HARMLESS = [{"dst": "default"}, {"dst": "128.0.0.0/1", "dev": "tun0"}, {"dst": "172.17.0.0/16", "dev": "br0"}]


def test_the_subnet_can_be_chosen():
    assert node_subnet(None) == DEFAULT_NODE_SUBNET
    assert node_subnet("172.30.9.4/30") == SUBNET


@pytest.mark.parametrize("setting", ["x", "172.30.9.0/24", "172.30.9.5/30", "127.0.0.4/30", "10.213.0.4/30"])
def test_an_unusable_subnet_is_rejected(setting):
    with pytest.raises(SetupError, match="AOS_NODE_SUBNET"):
        node_subnet(setting)


@pytest.mark.parametrize("taken", ["172.30.0.0/16", "172.30.9.6/32"])
def test_a_clash_names_the_route_and_passes_over_default_routes(taken):
    with pytest.raises(SetupError, match=f"routes {taken} to eth1"):
        check_no_conflict(SUBNET, [*HARMLESS, {"dst": taken, "dev": "eth1"}])
