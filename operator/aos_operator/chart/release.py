"""Installs the CRDs, the store's volume and the chart into the embedded cluster, skipping what is current."""

import json
import os
from datetime import datetime
from pathlib import Path
from typing import Any

from aos_operator.chart import readiness, rollout
from aos_operator.chart.helm import NAMESPACE, RELEASE, Helm
from aos_operator.errors import SetupError
from aos_operator.host import lan, privileges, sources, tools
from aos_operator.host.commands import Report, wait_until
from aos_operator.host.home import Home
from aos_operator.kube.api_server import ApiReader

OPERATOR_UID = 65532
_READY_TIMEOUT_SECONDS = 120
_OBSERVED_TIMEOUT_SECONDS = 15
_RETRY_ADVICE = "The cluster is still up. Fix the cause, then run `aosctl cluster up` again."
# Helm stores each revision of a release in a Secret.
_REVISIONS = f"/api/v1/namespaces/{NAMESPACE}/secrets?labelSelector=owner%3Dhelm,name%3D{RELEASE}"
_OPERATORS = f"/apis/apps/v1/deployments?fieldSelector=metadata.name%3D{RELEASE}"


def apply_crds(home: Home) -> None:
    folder = sources.project_file("crds")
    current = sources.digest(sources.read_files(folder, folder.iterdir()))
    stamp = home.node / "applied-crds"
    if stamp.exists() and stamp.read_text() == current and _has_crds(home):
        return
    tools.kubectl(home, "apply", "--server-side", "--force-conflicts", "--filename", folder)
    tools.kubectl(home, "wait", "--for=condition=Established", "--timeout=45s", "--filename", folder)
    stamp.write_text(current)


def install(home: Home, reader: ApiReader, image_id: str, report: Report) -> None:
    """Bring the release up to this chart, this image and the embedded values, and wait until it is ready."""
    stamp = home.node / "applied-chart"
    before = rollout.get_deployment(reader, NAMESPACE, RELEASE)
    canary = rollout.get_deployment(reader, NAMESPACE, rollout.canary_name(RELEASE))
    # Install again if a Deployment is not ready, because it may have been scaled down or uninstalled.
    is_healthy = readiness.is_rolled_out(before) and readiness.is_rolled_out(canary)
    closed = f"--set-json=network.closedRanges={json.dumps(list(map(str, lan.recorded(home))))}"
    if not (is_healthy and stamp.exists() and stamp.read_text() == _release_fingerprint(reader) + closed):
        _remove_from_other_namespaces(home, reader, report)
        report("Installing the chart")
        create_store_volume(home, reader, NAMESPACE)
        _helm(home, NAMESPACE).upgrade([f"--values={embedded_values()}", closed], create_namespace=True)
        stamp.write_text(_release_fingerprint(reader) + closed)
    # The tag stays the same, so Kubernetes does not see that the image has changed.
    stale = [it for it in (RELEASE, rollout.canary_name(RELEASE)) if _is_stale(home, reader, it, image_id)]
    if stale:
        report("Restarting the operator")
        tools.kubectl(home, "rollout", "restart", "deployment", *stale, f"--namespace={NAMESPACE}")
    rollout.wait(
        reader, NAMESPACE, RELEASE, timeout=_READY_TIMEOUT_SECONDS, report=report, retry_advice=_RETRY_ADVICE
    )


def embedded_values() -> Path:
    return sources.project_file("helm/values-embedded.yaml")


def create_store_volume(home: Home, reader: ApiReader, namespace: str) -> None:
    home.store.mkdir(mode=0o750, exist_ok=True)
    caller = privileges.sudo_caller()
    os.chown(home.store, OPERATOR_UID, caller[1] if caller else -1)
    volume, manifest = store_volume(home, namespace), home.node / "store-volume.json"
    manifest.write_text(json.dumps(volume))
    # A volume whose claim was deleted never binds again, so it has to be recreated.
    existing = reader.get(f"/api/v1/persistentvolumes/{volume['metadata']['name']}")
    if existing.get("status", {}).get("phase") == "Released":
        tools.kubectl(home, "delete", "--filename", manifest)
    tools.kubectl(home, "apply", "--filename", manifest)


def store_volume(home: Home, namespace: str) -> dict[str, Any]:
    """Return the store's PersistentVolume. Each namespace has its own, as a claim outlives its release."""
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"{RELEASE}-store" + ("" if namespace == NAMESPACE else f"-{namespace}")},
        "spec": {
            # The size is not enforced. It only has to be at least what the claim requests.
            "capacity": {"storage": "1Ti"},
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": "Retain",
            "hostPath": {"path": str(home.store), "type": "Directory"},
            "claimRef": {"namespace": namespace, "name": f"{RELEASE}-store"},
        },
    }


def _helm(home: Home, namespace: str) -> Helm:
    return Helm(home.helm, tools.client_environment(home), namespace)


def _release_fingerprint(reader: ApiReader) -> str:
    """Return a value that changes when the chart's files change or Helm writes a revision."""
    chart = sources.project_file("helm")
    # rglob does not follow the symlink from files/ to the CRDs.
    files = sources.read_files(chart, [*chart.rglob("*"), *chart.glob("files/*/*")])
    revisions = sorted(it["metadata"]["uid"] for it in reader.get(_REVISIONS).get("items", []))
    return " ".join([sources.digest(files), *revisions])


def _is_stale(home: Home, reader: ApiReader, name: str, image_id: str) -> bool:
    """Whether a Deployment needs a restart."""
    wait_until(
        lambda: readiness.is_observed(rollout.get_deployment(reader, NAMESPACE, name)),
        timeout=_OBSERVED_TIMEOUT_SECONDS,
    )
    pods = rollout.list_pods(reader, rollout.get_deployment(reader, NAMESPACE, name))
    images = {readiness.container_status(pod).get("imageID") or image_id for pod in pods}
    is_cut_off = any(_predates_internet(home, pod) for pod in pods)
    return any(map(readiness.is_failing, pods)) or bool(images - {image_id}) or is_cut_off


def _predates_internet(home: Home, pod: dict[str, Any]) -> bool:
    """Such a pod has no route out, which the operator needs for registries and the relay for models."""
    record = lan.record_file(home)
    created = datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp()
    return record.exists() and created < int(record.stat().st_mtime)


def _remove_from_other_namespaces(home: Home, reader: ApiReader, report: Report) -> None:
    """Uninstall any release that `aosctl install -n` made, because two operators cannot share the store."""
    for deployment in reader.get(_OPERATORS).get("items", []):
        if (namespace := deployment["metadata"]["namespace"]) != NAMESPACE:
            report(f"Uninstalling the chart from {namespace}")
            _helm(home, namespace).run("uninstall", RELEASE, "--cascade=foreground", "--wait")


def _has_crds(home: Home) -> bool:
    try:
        tools.kubectl(home, "get", "--output=name", "--filename", sources.project_file("crds"))
    except SetupError:
        return False
    return True
