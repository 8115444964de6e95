"""Installs the operator on a cluster, and diagnoses a cluster or this host."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aos_operator.api.model import API_VERSION
from aos_operator.chart.helm import RELEASE
from aos_operator.doctor import diagnosis
from aos_operator.doctor.finding import Finding, Level
from aos_operator.install import operators, root_steps
from aos_operator.install.installer import READY_SECONDS, Installer, InstallRequest
from aos_operator.install.target import TargetCluster
from aos_operator.kube.errors import ClusterError
from aos_operator.kube.kubeconfig import find_access
from aos_operator.sdk import embedded

# The API server may be briefly unreachable during a long wait.
_READ_RETRIES = 2


class Installation(NamedTuple):
    namespace: str  # the operator's
    watched: Sequence[str]  # the namespaces in which it serves runs; empty for all
    cli_options: str  # to append to an aosctl command, so that it reaches this operator
    uninstall_command: str


class Diagnosis(NamedTuple):
    findings: Sequence[Finding]
    blockers: list[str]  # the checks whose findings block every run


def install(
    context: str | None,
    *,
    namespace: str | None = None,
    registry: str | None = None,
    files: Sequence[Path] = (),
    settings: Sequence[str] = (),
    reset_values: bool = False,
    builder: str | None = None,
    timeout: float | None = None,
    desktop: bool = False,
) -> Installation:
    """Build the images, install or upgrade the Helm chart, and wait until the operator is Ready."""
    target = _connect(context)
    request = InstallRequest(
        namespace, registry, files, settings, reset_values, builder, timeout or READY_SECONDS, desktop
    )

    def as_root(step: root_steps.RootStep) -> None:
        embedded.run_as_root("install", root_steps.encode_step(step))

    result = Installer(target, request, as_root, embedded.print_progress).install()
    options = target.option()
    if result.watched and target.access.namespace not in result.watched:
        options += f" -n {result.watched[0]}"
    uninstall = _uninstall_command(target, result.helm, result.namespace)
    return Installation(result.namespace, result.watched, options, uninstall)


def has_operator(context: str | None, namespace: str | None) -> bool:
    """Whether the cluster has an operator. Raises ClusterError if it has one that ignores the namespace."""
    target = _connect(context)
    namespace = namespace or target.access.namespace
    found = operators.find_operators(target.reader)
    if found is None:  # The user may not list Deployments, but anyone can see whether the CRDs exist.
        return bool(target.reader.get(f"/apis/{API_VERSION}"))
    if found and not any(operator.watches_any([namespace]) for operator in found):
        watched = ", ".join(name for operator in found for name in operator.watched)
        raise ClusterError(
            f"the operator does not watch namespace {namespace}; choose one with -n: {watched}"
        )
    if found:
        embedded.print_progress(f"Using the operator in {found[0].namespace} as it is.")
    return bool(found)


def diagnose(context: str | None, namespace: str | None) -> Diagnosis:
    """Check the cluster of `context`, or else this host and the embedded cluster. Changes nothing."""
    findings = diagnosis.collect_findings(
        diagnosis.MAX_DIAGNOSIS_SECONDS, diagnosis.diagnose(embedded.home(), context, namespace)
    )
    return Diagnosis(findings, list(dict.fromkeys(it.check for it in findings if it.level is Level.BLOCKS)))


def _connect(context: str | None) -> TargetCluster:
    home = embedded.home()
    return TargetCluster.connect(find_access(context, embedded=home.kubeconfig), home, retries=_READ_RETRIES)


def _uninstall_command(target: TargetCluster, bundled_helm: Path, namespace: str) -> str:
    helm = "helm" if shutil.which("helm") else shlex.quote(str(bundled_helm))
    files = target.access.files
    kubeconfig = f" --kubeconfig {shlex.quote(files)}" if target.is_embedded and ":" not in files else ""
    return f"{helm} uninstall {RELEASE} -n {namespace}{target.option('--kube-context')}{kubeconfig}"
