"""Reads the chart's Deployments from any cluster, and waits until they are ready."""

import time
from dataclasses import replace
from urllib.parse import quote

from aos_operator.chart import readiness
from aos_operator.chart.readiness import Blocker, BlockerKind, DeploymentState, Object
from aos_operator.errors import SetupError
from aos_operator.host.commands import Report
from aos_operator.kube.api_server import ApiReader
from aos_operator.stream.text import escape_controls, one_line

_PROBE_PORT = 9090
_MAX_EVENTS = 500
_POLL_SECONDS = 0.3
_REPORT_SECONDS = 15


def canary_name(release: str) -> str:
    return f"{release}-canary"


def get_deployment(reader: ApiReader, namespace: str, name: str) -> Object:
    return reader.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}")


def list_pods(reader: ApiReader, deployment: Object) -> list[Object]:
    """Return the pods of a Deployment's current template."""
    if not deployment:
        return []
    labels = ",".join(
        f"{name}={value}" for name, value in deployment["spec"]["selector"]["matchLabels"].items()
    )

    def list_objects(root: str, kind: str) -> list[Object]:
        path = f"{root}/namespaces/{deployment['metadata']['namespace']}/{kind}?labelSelector={quote(labels)}"
        return list(reader.get(path).get("items", []))

    return readiness.current_pods(
        deployment, list_objects("/apis/apps/v1", "replicasets"), list_objects("/api/v1", "pods")
    )


def diagnose(reader: ApiReader, namespace: str, name: str, context: str) -> Blocker | None:
    """Return why the Deployment is not ready, or None. `context` is as in DeploymentState."""
    found = get_deployment(reader, namespace, name)
    if not found or readiness.is_rolled_out(found):
        return readiness.find_blocker(DeploymentState(namespace, name, found))
    core, claim = f"/api/v1/namespaces/{namespace}", readiness.claim_name(found)
    events = reader.get(f"{core}/events?fieldSelector=type%3DWarning&limit={_MAX_EVENTS}").get("items", [])
    claim_object = reader.get(f"{core}/persistentvolumeclaims/{claim}") if claim else None
    blocker = readiness.find_blocker(
        DeploymentState(namespace, name, found, list_pods(reader, found), claim_object, events, context)
    )
    if blocker and blocker.kind is BlockerKind.UNREADY:
        message = reader.unavailable_message(f"{core}/pods/{blocker.pod}:{_PROBE_PORT}/proxy/readyz")
        # A JSON body is the API server's own 503, sent when it cannot reach the pod.
        if message and not message.startswith("{"):
            return replace(blocker, cause=f"It runs, but /readyz says: {one_line(message)}")
    return blocker


def wait(
    reader: ApiReader,
    namespace: str,
    release: str,
    *,
    timeout: float,
    report: Report,
    retry_advice: str,
    context: str = "",
) -> None:
    """Wait until the operator and its canary are ready. Fails early on a blocker that will not clear."""
    started = reported = time.monotonic()
    for name in (release, canary_name(release)):
        first_seen: dict[BlockerKind, float] = {}
        while blocker := diagnose(reader, namespace, name, context):
            now = time.monotonic()
            first_seen = {blocker.kind: first_seen.get(blocker.kind, now)}
            if now - first_seen[blocker.kind] >= blocker.timeout or now - started > timeout:
                lines = (
                    f"{name} is not ready after {now - started:.0f} s. {blocker.cause}",
                    blocker.fix,
                    retry_advice,
                )
                raise SetupError(escape_controls("\n".join(filter(None, lines))))
            if now - reported > _REPORT_SECONDS:
                reported = now
                report(f"Waiting for {name}. {one_line(blocker.cause)}")
            time.sleep(_POLL_SECONDS)
