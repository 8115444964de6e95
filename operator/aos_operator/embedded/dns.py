"""Runs CoreDNS in the embedded cluster, with the names and labels that it has on other clusters."""

import hashlib
import json
from typing import Any

from aos_operator.embedded.addresses import CLUSTER_DOMAIN, DNS_SERVICE_ADDRESS, NODE_NAME
from aos_operator.embedded.node.control import START_TIMEOUT_SECONDS, Node
from aos_operator.errors import SetupError
from aos_operator.host import tools
from aos_operator.host.commands import wait_until
from aos_operator.images.names import DNS_IMAGE

NAMESPACE = "kube-system"
_NAME = "coredns"
_LABELS = {"k8s-app": "kube-dns"}
_DAEMON_SET = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/{_NAME}"
_FINGERPRINT = "aos-operator/fingerprint"
_READY_PORT = 8181


def apply(node: Node, *, has_egress: bool) -> None:
    """Start CoreDNS, or replace its pod if the settings changed. Only a new pod gets a route out."""
    settings = corefile(has_egress=has_egress)
    fingerprint = hashlib.sha256(json.dumps(_objects(settings, "")).encode()).hexdigest()
    template = node.reader().get(_DAEMON_SET).get("spec", {}).get("template", {})
    if template.get("metadata", {}).get("annotations", {}).get(_FINGERPRINT) != fingerprint:
        manifest = node.home.node / "dns.json"
        items = _objects(settings, fingerprint)
        manifest.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        tools.kubectl(node.home, "apply", "--server-side", "--force-conflicts", "--filename", manifest)


def wait_until_ready(node: Node) -> None:
    reader = node.reader()

    def is_ready() -> bool:
        pods = reader.items(f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=k8s-app%3Dkube-dns")
        wanted = reader.get(_DAEMON_SET)["spec"]["template"]["metadata"]["annotations"][_FINGERPRINT]
        if [pod["metadata"]["annotations"][_FINGERPRINT] for pod in pods] != [wanted]:
            return False
        # kube-proxy routes the Service only to a pod that is ready.
        address = pods[0]["status"].get("podIP")
        return f"--to-destination {address}:53" in node.run("/run/bin/iptables-save", "-t", "nat")

    if not wait_until(is_ready, timeout=START_TIMEOUT_SECONDS, interval=0.25):
        raise SetupError(
            f"CoreDNS was not ready after {START_TIMEOUT_SECONDS} s.\n"
            f"To see why, run: kubectl describe pods --namespace {NAMESPACE}"
        )


def corefile(*, has_egress: bool) -> str:
    # The kubelet names the forwarder's resolver in this pod's resolv.conf.
    outside = "forward . /etc/resolv.conf" if has_egress else "template ANY ANY {\n    rcode NXDOMAIN\n  }"
    return f"""\
{CLUSTER_DOMAIN} {{
  errors
  ready :{_READY_PORT}
  kubernetes
}}
. {{
  errors
  {outside}
}}
"""


def _objects(settings: str, fingerprint: str) -> list[dict[str, Any]]:
    rbac = "rbac.authorization.k8s.io"
    metadata = {"name": _NAME, "namespace": NAMESPACE}
    readable = {"": ["namespaces", "services"], "discovery.k8s.io": ["endpointslices"]}
    rules = [{"apiGroups": [it], "resources": readable[it], "verbs": ["list", "watch"]} for it in readable]
    ports = [{"name": kind.lower(), "port": 53, "protocol": kind} for kind in ("UDP", "TCP")]
    template = {"metadata": {"labels": _LABELS, "annotations": {_FINGERPRINT: fingerprint}}, "spec": _pod()}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        {"apiVersion": f"{rbac}/v1", "kind": "ClusterRole", "metadata": {"name": _NAME}, "rules": rules},
        {
            "apiVersion": f"{rbac}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": _NAME},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": _NAME},
            "subjects": [{"kind": "ServiceAccount", **metadata}],
        },
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"Corefile": settings}},
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "kube-dns", "namespace": NAMESPACE, "labels": _LABELS},
            "spec": {"clusterIP": str(DNS_SERVICE_ADDRESS), "selector": _LABELS, "ports": ports},
        },
        {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": metadata,
            "spec": {
                "selector": {"matchLabels": _LABELS},
                "updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
                "template": template,
            },
        },
    ]


def _pod() -> dict[str, Any]:
    container = {
        "name": _NAME,
        "image": DNS_IMAGE,
        "args": ["-conf", "/settings/Corefile"],
        "resources": {"requests": {"cpu": "5m", "memory": "24Mi"}, "limits": {"memory": "256Mi"}},
        "startupProbe": {
            "httpGet": {"path": "/ready", "port": _READY_PORT},
            "periodSeconds": 1,
            "failureThreshold": START_TIMEOUT_SECONDS,
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
    }
    return {
        # As a DaemonSet beside the control plane, it outlasts any drain and the death of any other node.
        "nodeSelector": {"kubernetes.io/hostname": NODE_NAME},
        "priorityClassName": "system-cluster-critical",
        "serviceAccountName": _NAME,
        "dnsPolicy": "Default",
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "53"}]},
        "containers": [container],
        "volumes": [{"name": "settings", "configMap": {"name": _NAME}}],
    }
