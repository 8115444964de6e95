"""Reads and writes Kubernetes objects in one namespace, as plain JSON."""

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
from aos_operator.kube.errors import ClusterError, NotFoundError, RejectedError

MAX_DELETION_SECONDS = 120
CRDS_MISSING = "the cluster has no aos-operator resources; run `aosctl install` or `aosctl cluster up`"
_PAGE_SIZE = "500"
_WRITE_OPTIONS = {"fieldManager": "aosctl", "fieldValidation": "Strict"}


class Cluster:
    def __init__(self, api: ApiServer, namespace: str, context: str | None = None) -> None:
        self.api = api
        self.namespace = namespace
        self._context = context
        self._kinds: dict[str, dict[str, Object]] = {}

    @property
    def cli_options(self) -> str:
        """The options that point a kubectl or aosctl command at this context and namespace."""
        return shlex.join(["-n", self.namespace, *(["--context", self._context] if self._context else [])])

    def in_namespace(self, namespace: str) -> Self:
        return type(self)(self.api, namespace, self._context)

    def get(self, resource: Resource, name: str) -> Object | None:
        try:
            with self._checking_crds():
                return self.api.call("GET", f"{self._path(resource)}/{_path_segment(name)}")
        except NotFoundError:
            return None

    def list_with_version(self, resource: Resource, labels: str = "") -> tuple[list[Object], str]:
        """Return the objects, and the resourceVersion to pass to `watch_events`."""
        items, query = [], {"labelSelector": labels, "limit": _PAGE_SIZE}
        while True:
            with self._checking_crds():
                page = self.api.call("GET", self._path(resource), None, **query)
            items += page["items"]
            if not page["metadata"].get("continue"):
                return items, page["metadata"]["resourceVersion"]
            query["continue"] = page["metadata"]["continue"]

    def watch_events(self, resource: Resource, labels: str, version: str) -> list[Object]:
        """Watch for one second, and return all events since the resourceVersion `version`."""
        query = {"labelSelector": labels, "resourceVersion": version, "watch": "1", "timeoutSeconds": "1"}
        events = self.api.send("GET", self._path(resource), None, query | {"allowWatchBookmarks": "true"})
        return [json.loads(line) for line in events.splitlines()]

    def create(self, manifest: Object, *, dry_run: bool = False) -> Object:
        """Create an object of any kind. Raises RejectedError if its name is taken."""
        query = _WRITE_OPTIONS | ({"dryRun": "All"} if dry_run else {})
        return self.api.call("POST", self._collection_path(manifest), manifest, **query)

    def apply(self, manifest: Object) -> Object:
        """Create or update an object of any kind by server-side apply. The manifest wins any conflict."""
        if not (name := manifest["metadata"].get("name")):
            return self.create(manifest)
        path = f"{self._collection_path(manifest)}/{_path_segment(name)}"
        return self.api.call("PATCH", path, manifest, force="true", **_WRITE_OPTIONS)

    def patch(self, resource: Resource, name: str, changes: Object) -> Object:
        """Apply a JSON merge patch."""
        return self.api.merge_patch(f"{self._path(resource)}/{_path_segment(name)}", changes)

    def delete(self, resource: Resource, name: str, *, wait: bool = False, uid: str | None = None) -> None:
        """Delete the object if it exists. With `wait`, block until it and its dependents are gone.

        With `uid`, raise RejectedError if the name belongs to another object.
        """
        options = {"propagationPolicy": "Foreground" if wait else "Background", "preconditions": {"uid": uid}}
        try:
            with self._checking_crds():
                self.api.call("DELETE", f"{self._path(resource)}/{_path_segment(name)}", options)
        except NotFoundError:
            return
        deadline = time.monotonic() + MAX_DELETION_SECONDS
        while wait and self.get(resource, name):
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"{resource.kind} {name} is still being deleted after {MAX_DELETION_SECONDS} s"
                )
            time.sleep(0.5)

    def pod_names(self, labels: str) -> Sequence[str]:
        path = f"/api/v1/namespaces/{_path_segment(self.namespace)}/pods"
        return [
            pod["metadata"]["name"] for pod in self.api.call("GET", path, None, labelSelector=labels)["items"]
        ]

    def list(self, resource: Resource, labels: str = "") -> list[Object]:
        return self.list_with_version(resource, labels)[0]

    def _path(self, resource: Resource) -> str:
        return f"/apis/{API_VERSION}/namespaces/{_path_segment(self.namespace)}/{resource.plural}"

    def _collection_path(self, manifest: Object) -> str:
        version, kind = str(manifest["apiVersion"]), str(manifest["kind"])
        if (found := self._discover_kinds(version).get(kind)) is None:
            raise RejectedError(f"the cluster has no kind {kind!r} in {version!r}")
        namespace = manifest["metadata"].get("namespace") or self.namespace
        scope = f"/namespaces/{_path_segment(namespace)}" if found["namespaced"] else ""
        return f"{_group_path(version)}{scope}/{found['name']}"

    def _discover_kinds(self, version: str) -> dict[str, Object]:
        if version not in self._kinds:
            try:
                resources = self.api.call("GET", _group_path(version)).get("resources", [])
            except NotFoundError as error:
                if version == API_VERSION:
                    raise ClusterError(CRDS_MISSING) from error
                return {}
            self._kinds[version] = {it["kind"]: it for it in resources if "/" not in it["name"]}
        return self._kinds[version]

    @contextmanager
    def _checking_crds(self) -> Iterator[None]:
        """On a 404, raise a clearer error if it is the CRDs that are missing, and not the object."""
        try:
            yield
        except NotFoundError:
            self._discover_kinds(API_VERSION)
            raise


def _group_path(version: str) -> str:
    return f"/apis/{quote(version)}" if "/" in version else f"/api/{quote(version)}"


def _path_segment(name: object) -> str:
    return quote(str(name), safe="")
