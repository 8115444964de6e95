"""Adds Prometheus to a running embedded node, and keeps its rules up to date."""

import http.client
import os
import signal
from contextlib import closing, suppress

from aos_operator.chart.helm import NAMESPACE
from aos_operator.embedded.node import prometheus
from aos_operator.embedded.node.control import Node
from aos_operator.errors import SetupError
from aos_operator.host import prometheus_package, sources, tools
from aos_operator.host.commands import Report, failure, output_of, wait_until
from aos_operator.host.home import Home

# Prometheus spends most of its start-up replaying the last three hours of samples.
_READY_TIMEOUT_SECONDS = 120
_BINDING = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{NAMESPACE}/rolebindings/{prometheus.USER}"


def is_enabled(home: Home) -> bool:
    return prometheus.Files(home).settings.exists()


def start(node: Node, report: Report) -> None:
    """Install Prometheus and update its rules if needed, then have the node's supervisor start it."""
    files = prometheus.Files(node.home)
    prometheus_package.install(node.home, report)
    _grant_permissions(node)
    _update_rules(node, report)
    if not is_enabled(node.home):
        report("Starting Prometheus")
        node.home.metrics.mkdir(mode=0o700, exist_ok=True)
        node.home.log(prometheus.NAME).unlink(missing_ok=True)
        prometheus.write_json(files.settings, prometheus.settings(node.home))


def wait_until_ready(node: Node) -> None:
    if not wait_until(lambda: _is_ready(node), timeout=_READY_TIMEOUT_SECONDS):
        raise failure(
            f"Prometheus was not ready after {_READY_TIMEOUT_SECONDS} s.",
            log=node.home.log(prometheus.NAME),
            fix=f"If its data is damaged, delete {node.home.metrics}. Then run `aosctl cluster up` again.",
        )


def _grant_permissions(node: Node) -> None:
    if not node.reader().get(_BINDING):
        manifest = prometheus.Files(node.home).folder / "permissions.json"
        prometheus.write_json(manifest, prometheus.rbac_manifest())
        tools.kubectl(node.home, "apply", "--server-side", "--filename", manifest)


def _update_rules(node: Node, report: Report) -> None:
    """Check the chart's rules, then copy them, so that a broken edit cannot stop Prometheus restarting."""
    source = sources.project_file("helm/files/rules.yaml")
    copy = prometheus.Files(node.home).rules
    rules = source.read_bytes()
    if copy.exists() and copy.read_bytes() == rules:
        return
    try:
        output_of([prometheus_package.FOLDER / "promtool", "check", "rules", source])
    except SetupError as error:
        raise SetupError(f"{error}\nFix {source}, then run `aosctl cluster up` again.") from None
    copy.write_bytes(rules)
    if pid := node.component_pid(prometheus.NAME):
        report("Reloading Prometheus's rules")
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGHUP)


def _is_ready(node: Node) -> bool:
    # If the node's interface is gone, the request would leave by the host's default route.
    if not node.supervisor.is_alive():
        raise failure("The node stopped.", log=node.home.log("node"), fix="Run `aosctl cluster up` again.")
    address = node.endpoints.address, node.endpoints.prometheus_port
    try:
        with closing(http.client.HTTPConnection(*address, timeout=5)) as connection:
            connection.request("GET", "/-/ready")
            return connection.getresponse().status == http.HTTPStatus.OK
    except (OSError, http.client.HTTPException):
        return False
