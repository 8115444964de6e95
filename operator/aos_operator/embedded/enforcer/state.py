"""What a node's enforcer knows, and which pods it may connect."""

from collections.abc import Callable, Mapping, Sequence
from ipaddress import IPv4Address

from aos_operator.embedded.enforcer import rules
from aos_operator.embedded.enforcer.attachments import Attachment
from aos_operator.embedded.enforcer.nftables import Table
from aos_operator.embedded.enforcer.objects import Labels, Pod, Policy
from aos_operator.embedded.enforcer.rules import Endpoint


class State:
    """Watches of different kinds are not ordered, so a pod can be seen before a policy that is older than it.

    Policies are therefore not taken from their watch. `list_policies` reads a namespace's current ones, after
    each new pod of this node and after each change that the watch reports.
    """

    def __init__(self, node: str, list_policies: Callable[[str], Sequence[Policy]]) -> None:
        self._node = node
        self._list_policies = list_policies
        self._local: dict[str, Pod] = {}
        self._policies: dict[str, Sequence[Policy]] = {}
        self._versions: set[tuple[str, str]] = set()

    def table(
        self,
        *,
        pods: Mapping[str, Pod],
        namespaces: Mapping[str, tuple[str, Labels]],
        policy_versions: Mapping[str, tuple[str, str]],
        attachments: Sequence[Attachment],
        outside: rules.Outside,
    ) -> Table:
        """The mappings are by UID. `policy_versions` has each policy's namespace and resourceVersion."""
        local = {uid: pod for uid, pod in pods.items() if pod.node == self._node}
        versions = set(policy_versions.values())
        stale = {namespace for namespace, _ in versions ^ self._versions}
        stale |= {pod.namespace for uid, pod in local.items() if uid not in self._local}
        self._policies = {
            it: self._list_policies(it) if it in stale or it not in self._policies else self._policies[it]
            for it in sorted({pod.namespace for pod in local.values()})
        }
        self._local, self._versions = local, versions
        policies = [policy for listed in self._policies.values() for policy in listed]
        return rules.table(self._endpoints(pods, attachments), dict(namespaces.values()), policies, outside)

    def _endpoints(
        self, pods: Mapping[str, Pod], attachments: Sequence[Attachment]
    ) -> dict[IPv4Address, Endpoint]:
        found: dict[IPv4Address, Endpoint | None] = {}
        for pod in pods.values():
            if pod.address and pod.node != self._node:
                # If two pods report one address, it is not known which of them has it now.
                found[pod.address] = None if pod.address in found else Endpoint(pod)
        for uid, link, address in attachments:
            found[address] = Endpoint(self._local[uid], link) if uid in self._local else None
        return {address: it for address, it in found.items() if it}
