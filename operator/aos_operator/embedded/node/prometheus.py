"""Configures the embedded node's optional Prometheus, and tells it where the operator's pods are.

Debian builds Prometheus without Kubernetes service discovery, so the supervisor writes the targets to a file.
"""

import http.client
import json
import ssl
from pathlib import Path
from typing import Any

from aos_operator.chart.helm import NAMESPACE, RELEASE
from aos_operator.embedded import flags
from aos_operator.embedded.addresses import Endpoints
from aos_operator.errors import SetupError
from aos_operator.host import prometheus_package
from aos_operator.host.home import Home

USER = "aos-prometheus"
SERVICE = f"{RELEASE}-metrics"
_SLICES = (
    f"/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices"
    f"?labelSelector=kubernetes.io/service-name%3D{SERVICE}"
)
# This is short, because the supervisor restarts no component while it waits for the response.
_REQUEST_TIMEOUT_SECONDS = 2

NAME = "prometheus"
JOB = "aos-operator"
RETENTION_TIME = "7d"
RETENTION_SIZE = "1GB"


def rbac_manifest() -> dict[str, Any]:
    """Return the objects that let USER list EndpointSlices, which is its only permission."""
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


def target_groups(slices: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a target for each pod, ready or not, with the labels that a ServiceMonitor would give it."""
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


class TargetDiscovery:
    def __init__(self, home: Home, endpoints: Endpoints) -> None:
        tls = ssl.create_default_context(cafile=home.pki / "ca.crt")
        tls.load_cert_chain(home.pki / f"{USER}.pem")
        self._connection = http.client.HTTPSConnection(
            endpoints.address, endpoints.api_port, timeout=_REQUEST_TIMEOUT_SECONDS, context=tls
        )
        self._file = Files(home).targets
        self._written: list[dict[str, Any]] | None = None

    def refresh(self) -> None:
        """Update the targets file. If the request fails, the previous targets stay."""
        try:
            self._connection.request("GET", _SLICES)
            response = self._connection.getresponse()
            body = response.read()
            if response.status != http.HTTPStatus.OK:
                raise http.client.HTTPException(f"{response.status} {response.reason}")
            found = target_groups(json.loads(body)["items"])
        except (OSError, http.client.HTTPException, ValueError, LookupError) as error:
            self._connection.close()
            raise SetupError(
                f"Cannot list the endpoints of {SERVICE}: {error}. If this lasts, run `aosctl cluster up`."
            ) from None
        if found != self._written:
            write_json(self._file, found)
            self._written = found


class Files:
    def __init__(self, home: Home) -> None:
        self.folder = home.node / NAME
        # The supervisor starts Prometheus as soon as this file exists.
        self.settings = self.folder / "settings.yaml"
        self.rules = self.folder / "rules.yaml"
        self.targets = self.folder / "targets.json"


def command(home: Home, endpoints: Endpoints) -> list[str]:
    options = {
        "config.file": Files(home).settings,
        "storage.tsdb.path": home.metrics,
        "storage.tsdb.retention.time": RETENTION_TIME,
        "storage.tsdb.retention.size": RETENTION_SIZE,
        "web.listen-address": f"{endpoints.address}:{endpoints.prometheus_port}",
        "web.external-url": endpoints.prometheus_url,
        # By default any page that is open in the user's browser may read the answers.
        "web.cors.origin": endpoints.prometheus_url.replace(".", r"\."),
        "log.level": "warn",
    }
    return flags.command_line(prometheus_package.FOLDER / NAME, options)


def settings(home: Home) -> dict[str, Any]:
    # File names are relative to the settings file, because Prometheus would treat a full path as a glob.
    files = Files(home)
    job = {
        "job_name": JOB,
        # Otherwise the operator's namespace label would replace each run's.
        "honor_labels": True,
        "file_sd_configs": [{"files": [files.targets.name]}],
    }
    return {
        "global": {"scrape_interval": "1s", "evaluation_interval": "5s"},
        "rule_files": [files.rules.name],
        "scrape_configs": [job],
    }


def write_json(path: Path, content: object) -> None:
    """Write the file atomically, because another process may be reading it."""
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(content, indent=2))
    draft.replace(path)
