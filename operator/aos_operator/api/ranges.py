"""The addresses that are closed to agents, to the embedded cluster's pods and to tasks' builds."""

from ipaddress import IPv4Network, IPv6Network

# Private, shared, link-local and reserved ranges, where clusters keep their pods, nodes and metadata
# services. The one single address is Azure's host agent.
PRIVATE_IPV4 = tuple(
    map(
        IPv4Network,
        (
            *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32"),
            *("169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15"),
            "224.0.0.0/3",
        ),
    )
)
PRIVATE_RANGES: tuple[IPv4Network | IPv6Network, ...] = (
    *PRIVATE_IPV4,
    *map(IPv6Network, ("::1/128", "64:ff9b:1::/48", "fc00::/7", "fe80::/10", "ff00::/8")),
)

# The parts of those that no setting opens for a build or an embedded cluster, which connect as the host.
NEVER_OPEN = tuple(
    map(
        IPv4Network,
        (
            # Linux treats 0.0.0.0 as loopback too.
            *("0.0.0.0/8", "127.0.0.0/8"),
            # Cloud metadata services hand out credentials: link-local for most, then Alibaba's and Azure's.
            *("169.254.0.0/16", "100.100.100.200/32", "168.63.129.16/32"),
            # Multicast, reserved and broadcast.
            "224.0.0.0/3",
        ),
    )
)
