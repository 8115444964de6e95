"""Objects in one namespace of a cluster."""

import json
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self
from urllib.parse import quote

from aos_operator.api.model import API_VERSION
from aos_operator.api.resources import Resource
from aos_operator.kube.api_server import ApiServer, Object
from aos_operator.kube.errors import ClientError, NotFoundError, RefusedError

MAX_DELETION_SECONDS = 120
CRDS_MISSING = "the cluster has no aos-operator resources; run `aosctl install` or `aosctl cluster up`"
_PAGE = "500"
_WRITE = {"fieldManager": "aosctl", "fieldValidation": "Strict"}


class Cluster:
    def __init__(self, api: ApiServer, namespace: str, context: str | None = None) -> None:
        self.api = api
        self.namespace = namespace
        self._context = context
        self._kinds: dict[str, dict[str, Object]] = {}

    @property
    def scope(self) -> str:
        """The options that send a kubectl or aosctl command here."""
        return shlex.join(["-n", self.namespace, *(["--context", self._context] if self._context else [])])

    def within(self, namespace: str) -> Self:
        return type(self)(self.api, namespace, self._context)

    def get(self, resource: Resource, name: str) -> Object | None:
        try:
            with self._definitions_checked():
                return self.api.call("GET", f"{self._path(resource)}/{_step(name)}")
        except NotFoundError:
            return None

    def snapshot(self, resource: Resource, labels: str = "") -> tuple[list[Object], str]:
        """The objects, and the version from which to ask for `changes`."""
        items, query = [], {"labelSelector": labels, "limit": _PAGE}
        while True:
            with self._definitions_checked():
                page = self.api.call("GET", self._path(resource), None, **query)
            items += page["items"]
            if not page["metadata"].get("continue"):
                return items, page["metadata"]["resourceVersion"]
            query["continue"] = page["metadata"]["continue"]

    def changes(self, resource: Resource, labels: str, version: str) -> list[Object]:
        """The watch events since `version` and of the next second."""
        query = {"labelSelector": labels, "resourceVersion": version, "watch": "1", "timeoutSeconds": "1"}
        events = self.api.send("GET", self._path(resource), None, query | {"allowWatchBookmarks": "true"})
        return [json.loads(line) for line in events.splitlines()]

    def create(self, manifest: Object, *, dry_run: bool = False) -> Object:
        """Of any kind. Raises RefusedError if its name is taken."""
        query = _WRITE | ({"dryRun": "All"} if dry_run else {})
        return self.api.call("POST", self._collection_of(manifest), manifest, **query)

    def apply(self, manifest: Object) -> Object:
        """Of any kind. As with `kubectl apply`, the manifest wins over what is there."""
        if not (name := manifest["metadata"].get("name")):
            return self.create(manifest)
        path = f"{self._collection_of(manifest)}/{_step(name)}"
        return self.api.call("PATCH", path, manifest, force="true", **_WRITE)

    def delete(self, resource: Resource, name: str, *, wait: bool = False) -> None:
        """With `wait`, it returns when what the object owned is gone too."""
        policy = "Foreground" if wait else "Background"
        try:
            with self._definitions_checked():
                self.api.call("DELETE", f"{self._path(resource)}/{_step(name)}", propagationPolicy=policy)
        except NotFoundError:
            return
        deadline = time.monotonic() + MAX_DELETION_SECONDS
        while wait and self.get(resource, name):
            if time.monotonic() > deadline:
                raise ClientError(
                    f"{resource.kind} {name} is still being deleted after {MAX_DELETION_SECONDS} s"
                )
            time.sleep(0.5)

    def pod_names(self, labels: str) -> Sequence[str]:
        path = f"/api/v1/namespaces/{_step(self.namespace)}/pods"
        return [
            pod["metadata"]["name"] for pod in self.api.call("GET", path, None, labelSelector=labels)["items"]
        ]

    def list(self, resource: Resource, labels: str = "") -> list[Object]:
        return self.snapshot(resource, labels)[0]

    def _path(self, resource: Resource) -> str:
        return f"/apis/{API_VERSION}/namespaces/{_step(self.namespace)}/{resource.plural}"

    def _collection_of(self, manifest: Object) -> str:
        version, kind = str(manifest["apiVersion"]), str(manifest["kind"])
        if (found := self._kinds_in(version).get(kind)) is None:
            raise RefusedError(f"the cluster has no kind {kind!r} in {version!r}")
        namespace = manifest["metadata"].get("namespace") or self.namespace
        scope = f"/namespaces/{_step(namespace)}" if found["namespaced"] else ""
        return f"{_root_of(version)}{scope}/{found['name']}"

    def _kinds_in(self, version: str) -> dict[str, Object]:
        if version not in self._kinds:
            try:
                resources = self.api.call("GET", _root_of(version)).get("resources", [])
            except NotFoundError as error:
                if version == API_VERSION:
                    raise ClientError(CRDS_MISSING) from error
                return {}
            self._kinds[version] = {it["kind"]: it for it in resources if "/" not in it["name"]}
        return self._kinds[version]

    @contextmanager
    def _definitions_checked(self) -> Iterator[None]:
        """A missing object and a missing definition both give 404."""
        try:
            yield
        except NotFoundError:
            self._kinds_in(API_VERSION)
            raise


def _root_of(version: str) -> str:
    return f"/apis/{quote(version)}" if "/" in version else f"/api/{quote(version)}"


def _step(name: object) -> str:
    return quote(str(name), safe="")
