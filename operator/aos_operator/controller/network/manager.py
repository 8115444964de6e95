"""Creates and refreshes a run's NetworkPolicies, and the ServiceAccount, with no permissions, of its pods."""

import asyncio
import math
import time
from collections import defaultdict
from typing import NamedTuple

from aos_operator.api import names
from aos_operator.api.problems import Problem
from aos_operator.api.run import RunSpec
from aos_operator.controller.kube.client import ApiError
from aos_operator.controller.kube.objects import (
    NETWORK_POLICIES,
    SERVICE_ACCOUNTS,
    Object,
    key_of,
    uid_of,
)
from aos_operator.controller.network import policies
from aos_operator.controller.network.egress import (
    PROXY_FIELD,
    egress_of,
    guarded_endpoints,
    hosts_of,
    proxy_problems,
    relayed_endpoints,
)
from aos_operator.controller.network.lookup import Resolved, look_up, nameservers
from aos_operator.controller.pods.manifest import PodNetwork
from aos_operator.controller.services import Services
from aos_operator.outbound import relay
from aos_operator.outbound.route import relay_environment
from aos_operator.planning.egress import CLOSED, EgressScope, requires_enforcement
from aos_operator.protocol import canary, policy_runner
from aos_operator.protocol.pod_layout import http_url
from aos_operator.stream.terms import Sharing

_REFRESH_SECONDS = 60.0
_MAX_AGE_SECONDS = 900.0
# These end a proctor's message about a policy that is not enforced.
_OPT_OUT = "or accept an open network with spec.network.requireEnforcement: false"
_NO_OPT_OUT = "since the chart's network.requireEnforcement lets no run accept an open network"


class _Kind(NamedTuple):
    """What the pods under one policy have in common."""

    reach: EgressScope
    is_machine: bool  # they are Pod machines, which reach the model and the judge only through their proctors


class NetworkPolicyManager:
    def __init__(self, services: Services, run: Object, spec: RunSpec) -> None:
        self._services = services
        self._run = run
        self._spec = spec
        self._namespace = key_of(run).namespace
        self._applied: dict[_Kind, tuple[PodNetwork, float]] = {}
        self._refreshes: dict[_Kind, asyncio.Task[ApiError | None]] = {}
        self._resolved: dict[str, Resolved] = {}
        self._canary_host = f"{services.settings.release}-canary.{services.settings.namespace}.svc"
        self._policy_label = f"{names.fingerprint(uid_of(run), length=12)}-policy"
        self.was_enforced = False  # in some pod of this run

    async def pod_network(self, reach: EgressScope, *, is_machine: bool = False) -> PodNetwork:
        """Makes sure that the policy for `reach` exists, and returns what a new pod needs to use it.

        A stale policy is refreshed in the background, so that a slow DNS look-up does not use up a trial's
        time.
        """
        kind = _Kind(reach, is_machine)
        pod_network, applied_at = self._applied.get(kind, (None, -math.inf))
        age = time.monotonic() - applied_at
        if age > _REFRESH_SECONDS and kind not in self._refreshes:
            self._refreshes[kind] = asyncio.create_task(self._refresh(kind, pod_network))
        if age >= _MAX_AGE_SECONDS and (error := await asyncio.shield(self._refreshes[kind])):
            raise error
        return self._applied[kind][0]._replace(proctor_environment=self._proctor_environment())

    async def policy_network(self, *, is_asked_by_operator: bool) -> PodNetwork:
        """Like `pod_network`, for a Custom policy's pod, which may open no connection."""
        kube, port = self._services.kube, policy_runner.PORT
        ingress = (
            policies.from_operator(self._services.settings, port)
            if is_asked_by_operator
            else policies.from_run(self._run, port)
        )
        await asyncio.gather(
            kube.create(SERVICE_ACCOUNTS, policies.account(self._namespace)),
            kube.create(NETWORK_POLICIES, policies.allow_for_run(self._run, self._policy_label, ingress, [])),
        )
        return PodNetwork(self._policy_label, {})

    def _proctor_environment(self) -> dict[str, str]:
        settings, address = self._services.settings, self._resolved[self._canary_host].addresses[:1]
        is_forced = settings.network.require_enforcement
        is_required, way_out = (
            is_forced or requires_enforcement(self._spec),
            _NO_OPT_OUT if is_forced else _OPT_OUT,
        )
        tickets = {
            (host, port): relay.ticket_for(
                relay.KEY_PATH.read_bytes(), self._resolved[host].full_name or host, port
            )
            for host, port in relayed_endpoints(self._spec, settings.network.proxy)
        }
        return {
            canary.ADDRESS_VARIABLE: "".join(address),
            **({canary.REQUIRED_VARIABLE: way_out} if is_required else {}),
            **({canary.EXPECTED_VARIABLE: "1"} if self.was_enforced else {}),
            **relay_environment(http_url("".join(address) or self._canary_host, relay.PORT), tickets),
        }

    async def problems(self) -> list[Problem]:
        """Checks the run's hosts.

        A model URL that does not resolve is left to the proctor, which probes it.
        """
        proxy = self._services.settings.network.proxy
        problems, hosts = proxy_problems(self._spec, proxy), list(hosts_of(self._spec, CLOSED, proxy))
        await self._look_up([host.name for host in hosts])
        for host in hosts:
            addresses, service, is_opaque, _ = self._resolved[host.name]
            if is_opaque and not any(it.namespace or it.cidr for it in self._spec.network.allow):
                cause = "its Service has no selector, or the operator may not read it"
                fix = "add the namespace or the cidr behind it to network.allow"
                problems.append(Problem(host.field, f"{cause}; {fix}"))
            elif not (addresses or service) and host.field == PROXY_FIELD:
                problems.append(
                    Problem(host.field, f"{host.name} has no address; correct it", "HostNotFound")
                )
            elif not (addresses or service) and host.field.startswith("spec.network"):
                message = f"{host.name} is not a Service and has no address; correct it, or give a cidr"
                problems.append(Problem(host.field, message, "HostNotFound"))
        return problems

    async def _refresh(self, kind: _Kind, earlier: PodNetwork | None) -> ApiError | None:
        try:
            self._applied[kind] = await self._apply(kind, earlier), time.monotonic()
        except ApiError as error:
            return error
        finally:
            del self._refreshes[kind]
        return None

    async def _apply(self, kind: _Kind, earlier: PodNetwork | None) -> PodNetwork:
        kube, settings = self._services.kube, self._services.settings
        spec, reach = self._spec, kind.reach
        hosts = [host.name for host in hosts_of(spec, reach, settings.network.proxy)]
        await asyncio.gather(
            self._look_up([self._canary_host, *hosts, *(host for host, _ in guarded_endpoints(spec))]),
            kube.create(SERVICE_ACCOUNTS, policies.account(self._namespace)),
            kube.create(NETWORK_POLICIES, policies.deny_all(self._namespace)),
        )
        own_addresses = await self._services.own_addresses.get(kube, settings)
        egress = egress_of(
            spec,
            reach,
            settings,
            self._resolved,
            self._in_use(earlier),
            nameservers(),
            own_addresses,
            is_machine=kind.is_machine,
        )
        label = names.fingerprint(uid_of(self._run), reach.is_public, *sorted(reach.hosts), length=12)
        machine_label, ingress, rules = f"{label}-machine", policies.from_operator(settings), egress.rules
        if kind.is_machine:
            label, ingress, rules = machine_label, [], rules + policies.to_proctors(label)
        elif spec.machine.sharing is Sharing.POD:
            ingress += policies.from_machines(machine_label)
        if not kind.is_machine and any(it.source for it in spec.policies):
            rules = rules + policies.to_custom_policies(self._policy_label)
        policy = policies.allow_for_run(self._run, label, ingress, rules)
        if not await kube.create(NETWORK_POLICIES, policy):
            await kube.patch(NETWORK_POLICIES, key_of(policy), {"spec": policy["spec"]})
        return PodNetwork(label, egress.pinned)

    async def _look_up(self, hosts: list[str]) -> None:
        answers = await asyncio.gather(*(look_up(self._services.kube, it, self._namespace) for it in hosts))
        for host, found in zip(hosts, answers, strict=True):
            # A transient look-up failure must not block what was allowed.
            if found.addresses or found.service or host not in self._resolved:
                self._resolved[host] = found

    def _in_use(self, earlier: PodNetwork | None) -> dict[str, set[str]]:
        """Returns the addresses pinned in the run's pods, and in `earlier`, whose pods may be uncached."""
        in_use = defaultdict(set, {host: set(it) for host, it in (earlier.pinned if earlier else {}).items()})
        for pod in self._services.caches.pods.of_run(key_of(self._run)):
            for alias in pod["spec"].get("hostAliases", []):
                for host in alias["hostnames"]:
                    in_use[host].add(alias["ip"])
        return in_use
