"""The embedded cluster's own installation: its definitions, its store, and the chart on the newest image."""

import json
import os
from pathlib import Path
from typing import Any

from aos_operator.chart import readiness, rollout
from aos_operator.chart.helm import NAMESPACE, RELEASE, Helm
from aos_operator.errors import ClusterError
from aos_operator.host import privileges, sources, tools
from aos_operator.host.commands import Report, wait_until
from aos_operator.host.home import Home
from aos_operator.kube.api_server import ApiReader

OPERATOR_UID = 65532
_READY_SECONDS = 120
_SEEN_SECONDS = 15
_AGAIN = "The cluster is still up. Mend the cause, then run `aosctl cluster up` again."
# Where Helm keeps each revision.
_REVISIONS = f"/api/v1/namespaces/{NAMESPACE}/secrets?labelSelector=owner%3Dhelm,name%3D{RELEASE}"
_OPERATORS = f"/apis/apps/v1/deployments?fieldSelector=metadata.name%3D{RELEASE}"


def apply_definitions(home: Home) -> None:
    folder = sources.project_file("crds")
    current = sources.digest(sources.read_files(folder, folder.iterdir()))
    stamp = home.node / "applied-crds"
    if stamp.exists() and stamp.read_text() == current and _has_definitions(home):
        return
    tools.kubectl(home, "apply", "--server-side", "--force-conflicts", "--filename", folder)
    tools.kubectl(home, "wait", "--for=condition=Established", "--timeout=45s", "--filename", folder)
    stamp.write_text(current)


def install(home: Home, reader: ApiReader, image_id: str, report: Report) -> None:
    """Does only what is needed for a Ready operator of this chart, this image and the embedded values."""
    stamp = home.node / "applied-chart"
    before = rollout.deployment(reader, NAMESPACE, RELEASE)
    canary = rollout.deployment(reader, NAMESPACE, rollout.canary_of(RELEASE))
    # One that is not Ready may have been scaled down or uninstalled.
    is_healthy = readiness.is_rolled_out(before) and readiness.is_rolled_out(canary)
    if not (is_healthy and stamp.exists() and stamp.read_text() == _state(reader)):
        _remove_from_other_namespaces(home, reader, report)
        report("Installing the chart")
        provide_store(home, reader, NAMESPACE)
        _helm(home, NAMESPACE).upgrade([f"--values={embedded_values()}"], create_namespace=True)
        stamp.write_text(_state(reader))
    # The tag stays the same, so Kubernetes does not see that the image has changed.
    stale = [name for name in (RELEASE, rollout.canary_of(RELEASE)) if _is_stale(reader, name, image_id)]
    if stale:
        report("Restarting the operator")
        tools.kubectl(home, "rollout", "restart", "deployment", *stale, f"--namespace={NAMESPACE}")
    rollout.wait(reader, NAMESPACE, RELEASE, limit=_READY_SECONDS, report=report, again=_AGAIN)


def embedded_values() -> Path:
    return sources.project_file("helm/values-embedded.yaml")


def provide_store(home: Home, reader: ApiReader, namespace: str) -> None:
    home.store.mkdir(mode=0o750, exist_ok=True)
    caller = privileges.sudo_caller()
    os.chown(home.store, OPERATOR_UID, caller[1] if caller else -1)
    volume, manifest = store_volume(home, namespace), home.node / "store-volume.json"
    manifest.write_text(json.dumps(volume))
    # A volume whose claim was deleted binds to no other.
    held = reader.get(f"/api/v1/persistentvolumes/{volume['metadata']['name']}")
    if held.get("status", {}).get("phase") == "Released":
        tools.kubectl(home, "delete", "--filename", manifest)
    tools.kubectl(home, "apply", "--filename", manifest)


def store_volume(home: Home, namespace: str) -> dict[str, Any]:
    """One for each namespace, since a claim that an uninstalled release left keeps its volume."""
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"{RELEASE}-store" + ("" if namespace == NAMESPACE else f"-{namespace}")},
        "spec": {
            # Nothing enforces it. It only has to cover whatever the claim asks for.
            "capacity": {"storage": "1Ti"},
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": "Retain",
            "hostPath": {"path": str(home.store), "type": "Directory"},
            "claimRef": {"namespace": namespace, "name": f"{RELEASE}-store"},
        },
    }


def _helm(home: Home, namespace: str) -> Helm:
    return Helm(home.helm, tools.client_environment(home), namespace)


def _state(reader: ApiReader) -> str:
    """Changes with the chart, and with any use of helm on the release."""
    chart = sources.project_file("helm")
    # A recursive pattern would not follow the link to the definitions.
    files = sources.read_files(chart, [*chart.rglob("*"), *chart.glob("files/*/*")])
    revisions = sorted(it["metadata"]["uid"] for it in reader.get(_REVISIONS).get("items", []))
    return " ".join([sources.digest(files), *revisions])


def _is_stale(reader: ApiReader, name: str, image_id: str) -> bool:
    """Any image serves for the canary, as long as it runs."""
    wait_until(lambda: readiness.is_seen(rollout.deployment(reader, NAMESPACE, name)), limit=_SEEN_SECONDS)
    pods = rollout.pods(reader, rollout.deployment(reader, NAMESPACE, name))
    images = {readiness.container_status(pod).get("imageID") or image_id for pod in pods}
    return any(map(readiness.is_failing, pods)) or (name == RELEASE and bool(images - {image_id}))


def _remove_from_other_namespaces(home: Home, reader: ApiReader, report: Report) -> None:
    """`aosctl install -n` may have put it elsewhere, and two operators cannot share the store."""
    for deployment in reader.get(_OPERATORS).get("items", []):
        if (namespace := deployment["metadata"]["namespace"]) != NAMESPACE:
            report(f"Uninstalling the chart from {namespace}")
            _helm(home, namespace).run("uninstall", RELEASE, "--cascade=foreground", "--wait")


def _has_definitions(home: Home) -> bool:
    try:
        tools.kubectl(home, "get", "--output=name", "--filename", sources.project_file("crds"))
    except ClusterError:
        return False
    return True
