"""Computes a pod's egress rules from its run's settings and from what their host names resolve to."""

from collections.abc import Collection, Iterator, Mapping
from ipaddress import ip_address
from typing import NamedTuple

from aos_operator.api.problems import Problem
from aos_operator.api.run import RunSpec
from aos_operator.controller.kube.objects import Object
from aos_operator.controller.network import policies
from aos_operator.controller.network.lookup import Resolved, is_address
from aos_operator.controller.network.own_addresses import OwnAddresses
from aos_operator.controller.settings import ProxySettings, Settings
from aos_operator.outbound import relay
from aos_operator.outbound.route import host_and_port, is_proxied
from aos_operator.planning.egress import EgressScope, endpoints_closed_to_agents, is_granted, served_models
from aos_operator.protocol import canary


def proxied_urls(spec: RunSpec, proxy: ProxySettings) -> list[str]:
    """Returns the model's and the judge's URLs that go through the proxy. With none, pods get no proxy."""
    urls = (model.url for model in served_models(spec).values())
    return [url for url in urls if proxy.url and is_proxied(url, proxy.no_proxy)]


def is_allowed_to_sandbox(spec: RunSpec, proxy: ProxySettings) -> bool:
    """Whether the run's network.allow explicitly lets its sandboxes reach the proxy."""
    return is_granted(spec, *host_and_port(proxy.url))


def guarded_endpoints(spec: RunSpec) -> set[tuple[str, int]]:
    """Returns the hosts and ports that are closed to pods, because they have no key to keep an agent out."""
    return {host_and_port(it.url) for it in endpoints_closed_to_agents(spec) if not it.key_secret_ref}


def relayed_endpoints(spec: RunSpec, proxy: ProxySettings) -> set[tuple[str, int]]:
    """Returns the guarded endpoints that need the relay. The proxy's credentials guard the others."""
    return guarded_endpoints(spec) - set(map(host_and_port, proxied_urls(spec, proxy)))


def proxy_problems(spec: RunSpec, proxy: ProxySettings) -> list[Problem]:
    urls = proxied_urls(spec, proxy)
    if not urls or proxy.credentials_secret or is_allowed_to_sandbox(spec, proxy):
        return []
    host, port = host_and_port(proxy.url)
    message = (
        f"{urls[0]} is reached through the proxy {proxy.url}, which has no credentials, so an agent could use"
        f" the proxy too; set the chart's network.proxy.credentialsSecret, or accept that by adding"
        f" {{host: {host}, ports: [{port}]}} here, with mode AllowList or Public"
    )
    return [Problem("spec.network.allow", message, "ProxyOpenToSandbox")]


PROXY_FIELD = "the chart's network.proxy.url"


class Host(NamedTuple):
    name: str
    ports: tuple[int, ...]
    field: str  # the setting that names it; empty for a task's own host, which may not be private


class Egress(NamedTuple):
    rules: list[Object]
    # Addresses by host. They go in the pod's /etc/hosts, so that it connects only to addresses that are
    # allowed.
    pinned: dict[str, tuple[str, ...]]


def hosts_of(spec: RunSpec, reach: EgressScope, proxy: ProxySettings) -> Iterator[Host]:
    """Yields the hosts that a proctor's pod connects to directly."""
    if proxied := proxied_urls(spec, proxy):
        name, port = host_and_port(proxy.url)
        yield Host(name, (port,), PROXY_FIELD)
    for field, model in served_models(spec).items():
        if model.url not in proxied and host_and_port(model.url) not in guarded_endpoints(spec):
            name, port = host_and_port(model.url)
            yield Host(name, (port,), field)
    yield from _sandbox_hosts(spec, reach)


def _sandbox_hosts(spec: RunSpec, reach: EgressScope) -> Iterator[Host]:
    for index, destination in enumerate(spec.network.allow):
        if destination.host:
            yield Host(destination.host, tuple(destination.ports), f"spec.network.allow[{index}].host")
    yield from (Host(name.lower(), (), "") for name in sorted(reach.hosts))


def egress_of(
    spec: RunSpec,
    reach: EgressScope,
    settings: Settings,
    found: Mapping[str, Resolved],
    in_use: Mapping[str, Collection[str]],
    nameservers: Collection[str],
    own: OwnAddresses,
    *,
    is_machine: bool = False,
) -> Egress:
    """Returns a pod's egress. `in_use` has the addresses given to earlier pods, whose rules stay.

    A Pod machine has no proctor in it, and so needs no way to the model and the judge.
    """
    proxy, guarded = settings.network.proxy, sorted({host for host, _ in guarded_endpoints(spec)})
    behind_guard = sorted({it for host in guarded for it in (*found[host].addresses, *in_use.get(host, ()))})
    closed = policies.closed_ranges([*settings.network.closed_ranges, *own.ranges, *behind_guard])
    # Pods' global IPv6 addresses need not be in any podCIDR, so IPv6 is open only without IPv4.
    everywhere = ["0.0.0.0/0", *(["::/0"] if own.is_ipv6_only else [])]
    ports = [
        canary.PORTS.allowed,
        *([relay.PORT] if relayed_endpoints(spec, proxy) and not is_machine else []),
    ]
    allowed = policies.egress(
        [policies.pods(settings.namespace, settings.canary_labels)], policies.tcp(ports)
    )
    # A guarded host's name must lead to addresses that are closed, even if DNS has others.
    pinned = {it: found[it].addresses for it in guarded if reach.is_public and not is_address(it)}
    # Host names inside an allowed range or namespace are not known in advance, so they need DNS.
    needs_dns = reach.is_public or any(not it.host for it in spec.network.allow)
    for host in _sandbox_hosts(spec, reach) if is_machine else hosts_of(spec, reach, proxy):
        addresses, service, *_ = found[host.name]
        opened = {*addresses, *in_use.get(host.name, ())}
        if not host.field:
            service, opened = None, {it for it in opened if policies.is_public(it, closed)}
        if service:
            allowed += policies.to_service(service, host.ports)
            needs_dns |= not addresses
        elif reach.is_public and all(policies.is_public(it, closed) for it in opened):
            ipv6 = [] if own.is_ipv6_only else sorted(it for it in opened if ip_address(it).version == 6)
            allowed += policies.egress(list(map(policies.block, ipv6)), policies.tcp(host.ports))
            # The host is left to DNS, unless it could then lead only to addresses that are closed.
            if not ipv6 or len(ipv6) < len(opened):
                continue
        else:
            allowed += policies.egress(list(map(policies.block, sorted(opened))), policies.tcp(host.ports))
        if not is_address(host.name):
            # The run's own hosts come first, and allow at least as much as a task's host of the same name.
            pinned.setdefault(host.name, tuple(it for it in addresses if it in opened))
    for it in spec.network.allow:
        if it.cidr:
            allowed += policies.egress([policies.block(it.cidr, closed)], policies.tcp(it.ports))
        if it.namespace:
            allowed += policies.egress([policies.pods(it.namespace, it.pod_labels)], policies.tcp(it.ports))
    if reach.is_public:
        allowed += policies.egress([policies.block(it, closed) for it in everywhere])
    if needs_dns:
        allowed += policies.dns(settings.network.dns, nameservers)
    return Egress(allowed, pinned)
