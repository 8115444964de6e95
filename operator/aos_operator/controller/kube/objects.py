"""Helpers for Kubernetes objects. They are plain dicts, twenty times cheaper than the client's models."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from aos_operator.api import resources
from aos_operator.api.model import GROUP, VERSION
from aos_operator.api.status import Phase

Object = dict[str, Any]


class Key(NamedTuple):
    namespace: str
    name: str


class Kind(NamedTuple):
    group: str
    version: str
    plural: str

    def path(self, namespace: str | None, name: str = "") -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}{scope}/{self.plural}" + (f"/{name}" if name else "")


RUNS = Kind(GROUP, VERSION, resources.RUN.plural)
TRIALS = Kind(GROUP, VERSION, resources.TRIAL.plural)
ARRIVALS = Kind(GROUP, VERSION, resources.ARRIVAL.plural)
PODS = Kind("", "v1", "pods")
QUOTAS = Kind("", "v1", "resourcequotas")
EVENTS = Kind("", "v1", "events")
SERVICES = Kind("", "v1", "services")
SERVICE_ACCOUNTS = Kind("", "v1", "serviceaccounts")
NETWORK_POLICIES = Kind("networking.k8s.io", "v1", "networkpolicies")
NODES = Kind("", "v1", "nodes")
SERVICE_CIDRS = Kind("networking.k8s.io", "v1", "servicecidrs")
ENDPOINT_SLICES = Kind("discovery.k8s.io", "v1", "endpointslices")
LEASES = Kind("coordination.k8s.io", "v1", "leases")


def key_of(obj: Object) -> Key:
    return Key(obj["metadata"]["namespace"], obj["metadata"]["name"])


def uid_of(obj: Object) -> str:
    return str(obj["metadata"]["uid"])


def phase_of(obj: Object) -> Phase:
    return Phase(obj.get("status", {}).get("phase", Phase.PENDING))


def is_being_deleted(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def is_owned_by(obj: Object, owner: Object) -> bool:
    return any(reference["uid"] == uid_of(owner) for reference in obj["metadata"].get("ownerReferences", []))


def reference_to(obj: Object) -> Object:
    return {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        "name": obj["metadata"]["name"],
        "uid": uid_of(obj),
    }


def timestamp(unix_time: float, timespec: str = "seconds") -> str:
    return datetime.fromtimestamp(unix_time, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")
