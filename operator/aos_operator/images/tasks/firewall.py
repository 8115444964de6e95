"""Decides what a build may connect to: what an agent may by default, and the servers that the user names.

The rules go into the build's own network namespace, whose only way out is slirp4netns.
"""

import os
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple
from urllib.parse import urlsplit

from aos_operator.api.ranges import NEVER_OPEN, PRIVATE_IPV4
from aos_operator.errors import SetupError
from aos_operator.host import lan
from aos_operator.images.mirrors import without_login

ALLOW_VARIABLE = "AOS_BUILD_ALLOW"
LINK = "tap0"
SUBNET = IPv4Network("10.215.0.0/24")
# slirp4netns maps the first of these to the host's loopback, and the second to the host's DNS resolver.
GATEWAY = SUBNET[2]
RESOLVER = SUBNET[3]

_NEVER_OPEN = (*NEVER_OPEN, SUBNET)
_LOOPBACK = IPv4Address("127.0.0.1")  # the only one that the gateway leads to
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class Opening(NamedTuple):
    """A TCP port that a build may reach, although its address is not public."""

    host: str
    address: IPv4Address
    port: int


class Firewall(NamedTuple):
    closed: tuple[IPv4Network, ...]
    openings: tuple[Opening, ...]

    @property
    def opens_loopback(self) -> bool:
        return any(it.address.is_loopback for it in self.openings)

    def blocks(self, url: str) -> bool:
        opened = {(it.address, it.port) for it in self.openings}
        return any(
            (address, port) not in opened and any(address in it for it in self.closed)
            for _, address, port in _openings([url])
        )

    def rules(self) -> str:
        """Return input for iptables-restore."""
        # A mirror on the host's loopback keeps its address and port inside the build.
        redirects = [
            f"-A OUTPUT -d {it.address} -p tcp --dport {it.port} -j DNAT --to-destination {GATEWAY}"
            for it in self.openings
            if it.address.is_loopback
        ]
        nat = ["*nat", *redirects, f"-A POSTROUTING -o {LINK} -j MASQUERADE", "COMMIT"] if redirects else []
        rules = [
            *(f"-d {RESOLVER} -p {protocol} --dport 53 -j ACCEPT" for protocol in ("udp", "tcp")),
            *(
                f"-d {GATEWAY if it.address.is_loopback else it.address} -p tcp --dport {it.port} -j ACCEPT"
                for it in self.openings
            ),
            *(f"-o {LINK} -d {network} -j REJECT" for network in self.closed),
        ]
        return "\n".join([*nat, "*filter", *(f"-A OUTPUT {rule}" for rule in rules), "COMMIT\n"])

    def hosts_file(self) -> str:
        """Pin each opening's name, which the host may know only from its own /etc/hosts."""
        names = {(it.address, it.host) for it in self.openings if it.host != str(it.address)}
        return "127.0.0.1 localhost\n" + "".join(f"{address} {host}\n" for address, host in sorted(names))


def plan(wanted: Iterable[Opening], links: lan.Links) -> Firewall:
    closed = (*PRIVATE_IPV4, *lan.public_subnets(links))

    def needs_opening(address: IPv4Address) -> bool:
        if address.is_loopback:
            return address == _LOOPBACK
        return any(address in it for it in closed) and not any(address in it for it in _NEVER_OPEN)

    return Firewall(closed, tuple(it for it in dict.fromkeys(wanted) if needs_opening(it.address)))


def for_host(mirror_urls: Iterable[str] = ()) -> Firewall:
    """`mirror_urls` are for a pull, which runs none of a task's code."""
    allowed = os.environ.get(ALLOW_VARIABLE, "").split()
    if unusable := [url for url in allowed if not _host_and_port(url)]:
        raise SetupError(
            f"{ALLOW_VARIABLE} holds {without_login(unusable[0])!r}."
            " Give URLs such as https://git.example.com:8443, with spaces between them."
        )
    urls = [*mirror_urls, *os.environ.get("AOS_DEBIAN_MIRROR", "").split(), *allowed]
    return plan(_openings(urls), lan.host_links())


def _openings(urls: Iterable[str]) -> list[Opening]:
    return [
        Opening(host, address, port)
        for host, port in filter(None, map(_host_and_port, urls))
        for address in _resolve(host)
    ]


def _host_and_port(url: str) -> tuple[str, int] | None:
    try:
        parts = urlsplit(without_login(url))
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return None
    return (parts.hostname, port) if parts.hostname and port else None


def _resolve(host: str) -> list[IPv4Address]:
    try:
        return [IPv4Address(it) for it in socket.gethostbyname_ex(host)[2]]
    except (OSError, UnicodeError):
        return []  # Behind a proxy, only the proxy resolves a mirror's name.
