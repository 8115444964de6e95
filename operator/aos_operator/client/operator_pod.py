"""Finds the operator pod that is responsible for a namespace."""

import json
import os
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from aos_operator.client.cluster import Cluster
from aos_operator.kube.api_server import Object
from aos_operator.kube.errors import ClusterError, ForbiddenError
from aos_operator.planning.images import OWN_IMAGES, ChartImages

NAMESPACE_VARIABLE = "AOS_OPERATOR_NAMESPACE"
DEFAULT_NAMESPACE = "aos-system"
# While the operator's pod is replaced, there is briefly no pod at all.
MAX_ABSENCE_SECONDS = 3
MAX_READY_SECONDS = 60
OPERATOR_SELECTOR = "app.kubernetes.io/name=aos-operator"
_SETTINGS_VARIABLE = "AOS_OPERATOR_SETTINGS"


class OperatorPod(NamedTuple):
    namespace: str
    name: str


def find_operator(cluster: Cluster) -> OperatorPod:
    """Return a ready operator pod.

    If no operator watches the namespace, this falls back to any operator, whose store may hold older runs.
    """
    pod = _ready_pod(cluster)
    return OperatorPod(pod["metadata"]["namespace"], pod["metadata"]["name"])


def require_operator(cluster: Cluster) -> None:
    """Raise ClusterError unless a ready operator watches the namespace, since a run would wait for ever."""
    with suppress(ForbiddenError):  # A user may be allowed to create runs but not to list the operator.
        pod = _ready_pod(cluster)
        if not _watches(pod, cluster.namespace):
            watched = ", ".join(operator_settings(pod["spec"])["namespaces"])
            raise ClusterError(
                f"the operator in {pod['metadata']['namespace']} watches {watched}, not {cluster.namespace};"
                f" give one of those with -n, add this one to the chart's value `namespaces`,"
                f" or set {NAMESPACE_VARIABLE} to where another operator is"
            )


def chart_images(cluster: Cluster) -> ChartImages:
    values = operator_settings(_ready_pod(cluster)["spec"]).get("sandbox", {})
    return {image: str(values.get(key, image)) for image, key in OWN_IMAGES.items()}


def operator_settings(pod_spec: Object) -> Object:
    for variable in pod_spec["containers"][0].get("env", []):
        if variable["name"] == _SETTINGS_VARIABLE:
            with suppress(KeyError, TypeError, ValueError):
                return dict(json.loads(variable["value"]))
    return {}


def _ready_pod(cluster: Cluster) -> Object:
    """Return a ready operator pod, and wait for it if it is restarting."""
    last_seen_at = started_at = time.monotonic()
    while True:
        pods = _candidates(cluster)
        if ready := next(filter(_is_ready, pods), None):
            return ready
        if pods:
            last_seen_at = time.monotonic()
        if time.monotonic() - last_seen_at >= MAX_ABSENCE_SECONDS:
            raise ClusterError("the cluster has no operator pod; run `aosctl install` or `aosctl cluster up`")
        if pods and time.monotonic() - started_at >= MAX_READY_SECONDS:
            where = pods[0]["metadata"]
            raise ClusterError(
                f"the operator was not ready within {MAX_READY_SECONDS} s;"
                f" see why with: kubectl describe pod -n {where['namespace']} {where['name']}"
            )
        time.sleep(0.5)


def _candidates(cluster: Cluster) -> list[Object]:
    """Look in the default namespace first, because listing all namespaces needs wider permissions."""

    def pods_in(scope: str) -> list[Object]:
        return list(cluster.api.call("GET", f"/api/v1{scope}/pods", labelSelector=OPERATOR_SELECTOR)["items"])

    def watchers(pods: list[Object]) -> list[Object]:
        return [pod for pod in pods if _watches(pod, cluster.namespace)]

    if chosen := os.environ.get(NAMESPACE_VARIABLE):
        return pods_in(f"/namespaces/{quote(chosen, safe='')}")
    in_default: list[Object] = []
    try:
        in_default = pods_in(f"/namespaces/{DEFAULT_NAMESPACE}")
        pods = watchers(in_default) or watchers(everywhere := pods_in("")) or in_default or everywhere
    except ForbiddenError as error:
        if in_default:
            return in_default
        raise ForbiddenError(
            f"{error}, or set {NAMESPACE_VARIABLE} if the operator is not in {DEFAULT_NAMESPACE}"
        ) from error
    if len(namespaces := sorted({pod["metadata"]["namespace"] for pod in pods})) > 1:
        raise ClusterError(f"there are operators in {', '.join(namespaces)}; set {NAMESPACE_VARIABLE} to one")
    return pods


def _watches(pod: Object, namespace: str) -> bool:
    watched = operator_settings(pod["spec"]).get("namespaces")
    return not watched or namespace in watched


def _is_ready(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions", [])
    is_terminating = "deletionTimestamp" in pod["metadata"]
    return not is_terminating and any(it["type"] == "Ready" and it["status"] == "True" for it in conditions)
