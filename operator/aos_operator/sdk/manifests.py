"""Prepares the Kubernetes manifests of a run for submission. These functions do no I/O."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from aos_operator.api import resources
from aos_operator.api.model import API_VERSION
from aos_operator.api.names import MAX_LABEL_LENGTH
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.planning.manifests import is_other_resource

Manifest = dict[str, Any]

_SUITE_SOURCES = ("builtin", "tasks", "git", "digest")
# `kubectl get` prints these metadata fields, which must not be copied to a new object.
_SERVER_FIELDS = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers")
_DNS_LABEL = re.compile("[a-z0-9]([-a-z0-9]*[a-z0-9])?")


class RunManifests(NamedTuple):
    """The objects that are created for one run."""

    run: Manifest
    arrivals: Sequence[Manifest] = ()
    others: Sequence[Manifest] = ()  # such as a Namespace or a Secret


def is_run(manifest: Any) -> bool:
    return isinstance(manifest, dict) and manifest.get("kind") == resources.RUN.kind


def run_manifest(metadata: Manifest, spec: Manifest) -> Manifest:
    return {"apiVersion": API_VERSION, "kind": resources.RUN.kind, "metadata": metadata, "spec": spec}


def without(mapping: Manifest, fields: Sequence[str]) -> Manifest:
    return {field: value for field, value in mapping.items() if field not in fields}


def replace_suite_with_digest(manifest: Any, digest: str) -> Any:
    """Replace a run's suite source by a digest. Anything malformed is returned as it is, for validation."""
    if not is_run(manifest) or not isinstance(spec := manifest.get("spec"), dict):
        return manifest
    if not isinstance(suite := spec.get("suite") or {}, dict):
        return manifest
    return manifest | {"spec": spec | {"suite": without(suite, _SUITE_SOURCES) | {"digest": digest}}}


def check_run_name(name: str | None) -> None:
    """Check a name that the caller chose for a new run."""
    if name is not None and (
        len(name) > MAX_LABEL_LENGTH or not all(map(_DNS_LABEL.fullmatch, name.split(".")))
    ):
        rule = f"must be at most {MAX_LABEL_LENGTH} lower-case letters, digits, '-' or '.', such as my-run"
        raise InvalidInputError([Problem("--name", rule)])


def group_manifests(
    manifests: Sequence[Manifest], source: str, name: str | None, namespace: str | None
) -> RunManifests:
    """Sort valid manifests by kind, and check that they belong to one run in one namespace.

    `source` names their file in errors. `name` and `namespace` override those of the run.
    """
    runs = [_without_server_fields(it) for it in manifests if is_run(it)]
    if len(runs) != 1:
        message = f"holds {len(runs)} BenchmarkRuns; give one, or use `kubectl apply`"
        raise InvalidInputError([Problem(source, message)])
    arrivals = [
        _without_server_fields(it) for it in manifests if not is_run(it) and not is_other_resource(it)
    ]
    grouped = RunManifests(runs[0], arrivals, [it for it in manifests if is_other_resource(it)])
    if messages := list(_mismatches(grouped, namespace)):
        raise InvalidInputError([Problem(source, message) for message in messages])
    if name is None or name == grouped.run["metadata"].get("name"):
        return grouped
    return _renamed(grouped, name)


def _without_server_fields(manifest: Manifest) -> Manifest:
    return without(manifest, ["status"]) | {"metadata": without(manifest["metadata"], _SERVER_FIELDS)}


def _mismatches(manifests: RunManifests, namespace: str | None) -> Iterator[str]:
    name = manifests.run["metadata"].get("name")
    namespace = namespace or manifests.run["metadata"].get("namespace")
    for other in manifests.others:
        if not isinstance(other.get("metadata"), dict):
            yield f"its {other['kind']} has no metadata; give it a name"
    for manifest in (manifests.run, *manifests.arrivals):
        if (written := manifest["metadata"].get("namespace")) and written != namespace:
            target = f"the run goes to {namespace!r}" if namespace else "the run names none"
            yield f"a {manifest['kind']} names namespace {written!r}, but {target}; make them agree"
    for arrival in manifests.arrivals:
        if arrival["spec"]["run"] != name:
            yield f"a TaskArrival is for run {arrival['spec']['run']!r}, which is not the file's run"


def _renamed(manifests: RunManifests, name: str) -> RunManifests:
    """Rename the run and its arrivals. An earlier run's arrivals are immutable, and may still exist."""

    def with_name(manifest: Manifest, new_name: str) -> Manifest:
        return manifest | {"metadata": without(manifest["metadata"], ["generateName"]) | {"name": new_name}}

    arrivals = [
        with_name(arrival, f"{name}-arrival-{number}") | {"spec": arrival["spec"] | {"run": name}}
        for number, arrival in enumerate(manifests.arrivals, 1)
    ]
    return RunManifests(with_name(manifests.run, name), arrivals, manifests.others)
