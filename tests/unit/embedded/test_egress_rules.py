from ipaddress import IPv4Address, IPv4Network

import pytest

from aos_operator.embedded import egress
from aos_operator.embedded.addresses import RESOLVER_ADDRESS

LINKS = [
    {"ifname": "lo", "addr_info": [{"local": "127.0.0.1", "prefixlen": 8}]},
    {"ifname": "eth0", "addr_info": [{"local": "192.168.1.20", "prefixlen": 24}]},
    {"ifname": "aos-0123abcd", "addr_info": [{"local": "198.19.213.9", "prefixlen": 30}]},
    {},
]
RULES = [
    line.split()[2:]
    for line in egress.chain_rules(egress.host_networks(LINKS)).splitlines()
    if line.startswith("-A")
]


def is_dropped(address):
    return any(rule[2:] == ["-j", "DROP"] and IPv4Address(address) in IPv4Network(rule[1]) for rule in RULES)


@pytest.mark.parametrize(
    "address",
    [
        "0.0.0.0",
        "127.0.0.53",
        "169.254.169.254",
        "255.255.255.255",
        "10.214.3.4",
        "10.215.0.2",
        "192.168.1.20",
        "198.19.213.10",
    ],
)
def test_the_host_its_nodes_and_link_local_addresses_are_closed(address):
    assert is_dropped(address)


@pytest.mark.parametrize("address", ["203.0.113.2", "192.168.1.21", "10.0.0.5"])
def test_the_internet_and_the_hosts_neighbours_are_left_to_the_enforcer(address):
    assert not is_dropped(address)


def test_the_only_exception_is_the_resolvers_port_and_it_comes_first():
    assert [" ".join(rule) for rule in RULES[:2]] == [
        f"-d {RESOLVER_ADDRESS} -p {protocol} --dport 53 -j RETURN" for protocol in ("udp", "tcp")
    ]
    assert {rule[-1] for rule in RULES[2:]} == {"DROP"}
