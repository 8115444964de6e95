"""Tells Prometheus where the operator's pods are. Debian builds it without Kubernetes discovery."""

import http.client
import json
import ssl
from typing import Any

from aos_operator.chart.helm import NAMESPACE, RELEASE
from aos_operator.embedded.addresses import Endpoints
from aos_operator.embedded.node import prometheus
from aos_operator.errors import ClusterError
from aos_operator.host.home import Home

USER = "aos-prometheus"
SERVICE = f"{RELEASE}-metrics"
_SLICES = (
    f"/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices"
    f"?labelSelector=kubernetes.io/service-name%3D{SERVICE}"
)
# The supervisor restarts nothing while it waits for the answer.
_ANSWER_SECONDS = 2


def rights() -> dict[str, Any]:
    """All that USER may do."""
    group = "rbac.authorization.k8s.io"
    common = {"apiVersion": f"{group}/v1", "metadata": {"name": USER, "namespace": NAMESPACE}}
    rule = {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list"]}
    items = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        {**common, "kind": "Role", "rules": [rule]},
        {
            **common,
            "kind": "RoleBinding",
            "roleRef": {"apiGroup": group, "kind": "Role", "name": USER},
            "subjects": [{"apiGroup": group, "kind": "User", "name": USER}],
        },
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def groups(slices: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A target for each pod, Ready or not, with the labels that a ServiceMonitor would give it."""
    pods = {
        f"{endpoint['addresses'][0]}:{port['port']}": endpoint.get("targetRef", {}).get("name", "")
        for each in slices
        for port in each.get("ports") or ()
        for endpoint in each.get("endpoints") or ()
        if port.get("name") == "metrics" and not endpoint.get("conditions", {}).get("terminating")
    }
    return [
        {"targets": [address], "labels": {"namespace": NAMESPACE, "service": SERVICE, "pod": pod}}
        for address, pod in sorted(pods.items())
    ]


class Follower:
    def __init__(self, home: Home, endpoints: Endpoints) -> None:
        tls = ssl.create_default_context(cafile=home.pki / "ca.crt")
        tls.load_cert_chain(home.pki / f"{USER}.pem")
        self._connection = http.client.HTTPSConnection(
            endpoints.address, endpoints.api_port, timeout=_ANSWER_SECONDS, context=tls
        )
        self._file = prometheus.Files(home).targets
        self._written: list[dict[str, Any]] | None = None

    def refresh(self) -> None:
        """On a failure the last targets stand."""
        try:
            self._connection.request("GET", _SLICES)
            response = self._connection.getresponse()
            body = response.read()
            if response.status != http.HTTPStatus.OK:
                raise http.client.HTTPException(f"{response.status} {response.reason}")
            found = groups(json.loads(body)["items"])
        except (OSError, http.client.HTTPException, ValueError, LookupError) as error:
            self._connection.close()
            raise ClusterError(
                f"Cannot list the endpoints of {SERVICE}: {error}. If this lasts, run `aosctl cluster up`."
            ) from None
        if found != self._written:
            prometheus.write(self._file, found)
            self._written = found
