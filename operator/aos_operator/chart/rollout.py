"""Looks at the chart's Deployments on any cluster, and waits for them."""

import time
from dataclasses import replace
from urllib.parse import quote

from aos_operator.chart import readiness
from aos_operator.chart.readiness import Kind, Object, Obstacle, View
from aos_operator.errors import ClusterError
from aos_operator.host.commands import Report
from aos_operator.kube.api_server import ApiReader
from aos_operator.stream.text import escape_controls, one_line

_PROBE_PORT = 9090
_MOST_EVENTS = 500
_PAUSE_SECONDS = 0.3
_REPORT_SECONDS = 15


def canary_of(release: str) -> str:
    return f"{release}-canary"


def deployment(reader: ApiReader, namespace: str, name: str) -> Object:
    return reader.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}")


def pods(reader: ApiReader, of: Object) -> list[Object]:
    """Those of a Deployment's present template."""
    if not of:
        return []
    labels = ",".join(f"{name}={value}" for name, value in of["spec"]["selector"]["matchLabels"].items())

    def listed(root: str, kind: str) -> list[Object]:
        path = f"{root}/namespaces/{of['metadata']['namespace']}/{kind}?labelSelector={quote(labels)}"
        return list(reader.get(path).get("items", []))

    return readiness.present_pods(of, listed("/apis/apps/v1", "replicasets"), listed("/api/v1", "pods"))


def obstacle(reader: ApiReader, namespace: str, name: str, context: str) -> Obstacle | None:
    """None if the Deployment is ready. `context` goes into the fix's commands, as in View."""
    found = deployment(reader, namespace, name)
    if not found or readiness.is_rolled_out(found):
        return readiness.obstacle(View(namespace, name, found))
    core, claim = f"/api/v1/namespaces/{namespace}", readiness.claim_name(found)
    events = reader.get(f"{core}/events?fieldSelector=type%3DWarning&limit={_MOST_EVENTS}").get("items", [])
    held = reader.get(f"{core}/persistentvolumeclaims/{claim}") if claim else None
    why = readiness.obstacle(View(namespace, name, found, pods(reader, found), held, events, context))
    if why and why.kind is Kind.UNREADY:
        said = reader.refusal(f"{core}/pods/{why.pod}:{_PROBE_PORT}/proxy/readyz")
        # The API server's own 503, when it cannot reach the pod, is JSON.
        if said and not said.startswith("{"):
            return replace(why, cause=f"It runs, but /readyz says: {one_line(said)}")
    return why


def wait(
    reader: ApiReader,
    namespace: str,
    release: str,
    *,
    limit: float,
    report: Report,
    again: str,
    context: str = "",
) -> None:
    """Until the operator and its canary are ready. Gives up sooner where waiting is no use."""
    began = reported = time.monotonic()
    for name in (release, canary_of(release)):
        first_seen: dict[Kind, float] = {}
        while why := obstacle(reader, namespace, name, context):
            now = time.monotonic()
            first_seen = {why.kind: first_seen.get(why.kind, now)}
            if now - first_seen[why.kind] >= why.patience or now - began > limit:
                lines = (f"{name} is not ready after {now - began:.0f} s. {why.cause}", why.fix, again)
                raise ClusterError(escape_controls("\n".join(filter(None, lines))))
            if now - reported > _REPORT_SECONDS:
                reported = now
                report(f"Waiting for {name}. {one_line(why.cause)}")
            time.sleep(_PAUSE_SECONDS)
