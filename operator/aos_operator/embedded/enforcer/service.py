"""The enforcer's loop, which keeps the node's table up to date.

It exits on any error, and the node's supervisor starts it again. Meanwhile the kernel keeps the last table,
under which new pods have no network.
"""

import http.client
import queue
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any, NoReturn

from aos_operator.api.ranges import PRIVATE_IPV4
from aos_operator.embedded.addresses import Endpoints
from aos_operator.embedded.enforcer import attachments, inotify, nftables, objects, rules
from aos_operator.embedded.enforcer.api import Api
from aos_operator.embedded.enforcer.objects import Object, Policy
from aos_operator.embedded.enforcer.state import State
from aos_operator.host import lan
from aos_operator.host.home import Home

NAME = "enforcer"
_POLICY_GROUP = "networking.k8s.io/v1"


def close_network() -> None:
    """Cut off every pod that the enforcer has not connected. Call this before the node's first pod."""
    nftables.change(None, rules.table({}, {}, (), rules.Outside(())))
    # Otherwise the node would answer only one refused UDP packet a second, and a DNS look-up would time out.
    Path("/proc/sys/net/ipv4/icmp_ratemask").write_text("0")


def serve(home: Home, endpoints: Endpoints, node: str) -> NoReturn:
    api = Api(endpoints, home.pki / "ca.crt", home.pki / "admin.pem")
    state = State(node, partial(_list_policies, api, set()))
    sources = {
        "pods": api.follow("/api/v1/pods", objects.read_pod),
        "namespaces": api.follow(
            "/api/v1/namespaces", lambda it: (it["metadata"]["name"], objects.read_labels(it))
        ),
        "policy_versions": api.follow(f"/apis/{_POLICY_GROUP}/networkpolicies", _version),
        "attachments": attachments.follow(attachments.RESULTS),
        "outside": (_outside(home, endpoints) for _ in inotify.changes(lan.record_file(home).parent)),
    }
    latest, installed = _latest(sources), None
    while True:
        table = state.table(**next(latest))
        nftables.change(installed, table)
        installed = table


def _latest(sources: Mapping[str, Iterator[Any]]) -> Iterator[dict[str, Any]]:
    """Yield the latest value of each source, once all have one. Changes that come together are merged."""
    changes: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()

    def forward(name: str) -> None:
        try:
            for value in sources[name]:
                changes.put((name, value))
        except Exception as error:
            changes.put((name, error))

    for name in sources:
        threading.Thread(target=forward, args=(name,), daemon=True).start()
    values: dict[str, Any] = {}
    yielded: dict[str, Any] = {}
    while True:
        name, values[name] = changes.get()
        if isinstance(values[name], Exception):
            raise values[name]
        if len(values) == len(sources) and changes.empty() and values != yielded:
            yielded = dict(values)
            yield yielded


def _outside(home: Home, endpoints: Endpoints) -> rules.Outside:
    return rules.Outside((*PRIVATE_IPV4, *lan.recorded(home)), (IPv4Network(endpoints.address),))


def _version(policy: Object) -> tuple[str, str]:
    return policy["metadata"]["namespace"], policy["metadata"]["resourceVersion"]


def _list_policies(api: Api, reported: set[tuple[str, str]], namespace: str) -> list[Policy]:
    policies = []
    for item in api.call(f"/apis/{_POLICY_GROUP}/namespaces/{namespace}/networkpolicies")["items"]:
        policies.append(policy := objects.read_policy(item))
        if policy.refusal and _version(item) not in reported:
            reported.add(_version(item))
            _report_refusal(api, item["metadata"], policy.refusal)
    return policies


def _report_refusal(api: Api, metadata: Object, refusal: str) -> None:
    namespace, name = metadata["namespace"], metadata["name"]
    message = f"NetworkPolicy {namespace}/{name} isolates its pods and allows nothing, because {refusal}"
    print(time.strftime("%F %T"), message, file=sys.stderr, flush=True)
    policy = {"apiVersion": _POLICY_GROUP, "kind": "NetworkPolicy", "namespace": namespace, "name": name}
    event = {
        "metadata": {"generateName": f"{NAME}-"},
        "involvedObject": policy | {"uid": metadata["uid"]},
        "type": "Warning",
        "reason": "PolicyNotUnderstood",
        "message": message,
        "source": {"component": NAME},
    }
    # A namespace that is being deleted takes no events.
    with suppress(http.client.HTTPException):
        api.call(f"/api/v1/namespaces/{namespace}/events", event)
