"""Chooses the proxy, trusted CAs and socket options for a connection to a provider.

The settings have their own environment variables instead of HTTPS_PROXY, so that the process's other clients
(for the API server and the store) do not pick them up.
"""

import base64
import json
import os
import re
import socket
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import urllib3

PROXY_VARIABLE = "AOS_PROXY_URL"
NO_PROXY_VARIABLE = "AOS_NO_PROXY"  # separated by commas
USERNAME_VARIABLE = "AOS_PROXY_USERNAME"
PASSWORD_VARIABLE = "AOS_PROXY_PASSWORD"
CA_VARIABLE = "AOS_CA_BUNDLE"
VARIABLES = (PROXY_VARIABLE, NO_PROXY_VARIABLE, USERNAME_VARIABLE, PASSWORD_VARIABLE, CA_VARIABLE)
# A JSON object with the relay's URL and a ticket for each endpoint that is reached through it.
RELAY_VARIABLE = "AOS_RELAY"

# A cloud's NAT drops a connection after about four idle minutes, and a model can be silent for longer.
KEEP_ALIVE_SECONDS = 60

_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


class Route(NamedTuple):
    proxy: str | None  # its URL, which never holds credentials
    proxy_headers: dict[str, str]
    tls: ssl.SSLContext | None  # None means the public roots alone
    is_relayed: bool = False  # the proxy is the chart's relay


def route_to(url: str, environment: Mapping[str, str]) -> Route:
    """Returns how to reach `url`, given the relay, proxy and CA variables in `environment`."""
    tls = tls_context(environment.get(CA_VARIABLE, ""))
    relay = json.loads(environment.get(RELAY_VARIABLE, "{}"))
    if ticket := relay.get("tickets", {}).get(_endpoint_name(*host_and_port(url))):
        return Route(relay["url"], {"Proxy-Authorization": f"Bearer {ticket}"}, tls, is_relayed=True)
    proxy = environment.get(PROXY_VARIABLE)
    if not proxy or not is_proxied(url, environment.get(NO_PROXY_VARIABLE, "").split(",")):
        return Route(None, {}, tls)
    if USERNAME_VARIABLE not in environment:
        return Route(proxy, {}, tls)
    # A Secret made from a file usually ends in a newline.
    pair = (environment.get(name, "").strip("\r\n") for name in (USERNAME_VARIABLE, PASSWORD_VARIABLE))
    token = base64.b64encode(":".join(pair).encode(errors="surrogateescape")).decode()
    return Route(proxy, {"Proxy-Authorization": f"Basic {token}"}, tls)


def relay_environment(relay_url: str, tickets: Mapping[tuple[str, int], str]) -> dict[str, str]:
    """Returns what makes `route_to` choose the relay for each host and port that has a ticket."""
    named = {_endpoint_name(*endpoint): ticket for endpoint, ticket in tickets.items()}
    return {RELAY_VARIABLE: json.dumps({"url": relay_url, "tickets": named})} if tickets else {}


def _endpoint_name(host: str, port: int) -> str:
    return f"{host} {port}"


def is_proxied(url: str, no_proxy: Iterable[str]) -> bool:
    """Whether `url` goes through the proxy.

    Only https:// does, since a proxy could read a plain request's key.
    """
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    return parts.scheme == "https" and not any(_matches_host(entry, host) for entry in no_proxy if entry)


def host_and_port(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def _matches_host(entry: str, host: str) -> bool:
    """Whether a no-proxy entry, which is a domain, an address or a range, includes `host`."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    return f".{host}".endswith(f".{entry.lower().strip('.')}")


def certificates_in(bundle: str) -> str:
    """Returns a PEM bundle without the comments between certificates, since `ssl` accepts only ASCII."""
    return "\n".join(_CERTIFICATE.findall(bundle))


def tls_context(ca_bundle: str) -> ssl.SSLContext | None:
    """Returns a context that trusts the bundle's CAs and the public roots, or None with no bundle."""
    if not ca_bundle:
        return None
    context = ssl.create_default_context()
    context.load_verify_locations(cadata=certificates_in(ca_bundle))
    return context


def socket_options() -> list[tuple[int, int, int]]:
    # macOS, where `aosctl grade` may run, has another name for the idle time.
    idle = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE")  # noqa: B009
    return [
        (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
        (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        (socket.IPPROTO_TCP, idle, KEEP_ALIVE_SECONDS),
        (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, KEEP_ALIVE_SECONDS // 4),
    ]


def pool_for(url: str, **options: Any) -> "urllib3.PoolManager":
    """Returns a urllib3 pool that is set up to reach `url`. `options` go to urllib3.PoolManager."""
    # Every proctor imports this module, and urllib3 would be a third of its start-up.
    import urllib3

    route = route_to(url, os.environ)
    options |= {"ssl_context": route.tls, "socket_options": socket_options()}
    if route.proxy is None:
        return urllib3.PoolManager(**options)
    return urllib3.ProxyManager(
        route.proxy, proxy_headers=route.proxy_headers, proxy_ssl_context=route.tls, **options
    )
