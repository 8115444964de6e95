"""What the command line changes in a run's file, and the order in which its objects are made."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from aos_operator.api import resources
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.planning.manifests import is_foreign

Manifest = dict[str, Any]

_SOURCES = ("builtin", "tasks", "git", "digest")
# `kubectl get` adds these, and they belong to the object that it read.
_SERVERS_OWN = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers")


class RunFile(NamedTuple):
    run: Manifest
    arrivals: list[Manifest]
    others: list[Manifest]  # a Namespace, a Secret


def is_run(manifest: Any) -> bool:
    return isinstance(manifest, dict) and manifest.get("kind") == resources.RUN.kind


def with_digest(manifest: Any, digest: str) -> Any:
    """The digest takes the place of the suite's source. What is malformed is left for the checks to name."""
    if not is_run(manifest) or not isinstance(spec := manifest.get("spec"), dict):
        return manifest
    if not isinstance(suite := spec.get("suite") or {}, dict):
        return manifest
    rest = {field: value for field, value in suite.items() if field not in _SOURCES}
    return manifest | {"spec": spec | {"suite": rest | {"digest": digest}}}


def arranged(manifests: Sequence[Manifest], file: str, name: str | None, namespace: str | None) -> RunFile:
    """Of manifests that are each valid. `name` and `namespace` are the command line's."""
    runs = [_fresh(it) for it in manifests if is_run(it)]
    if len(runs) != 1:
        message = f"holds {len(runs)} BenchmarkRuns, and `aosctl run` takes one; else use `kubectl apply`"
        raise InvalidInputError([Problem(file, message)])
    arrivals = [_fresh(it) for it in manifests if not is_run(it) and not is_foreign(it)]
    written = RunFile(runs[0], arrivals, [it for it in manifests if is_foreign(it)])
    if messages := list(_mismatches(written, namespace)):
        raise InvalidInputError([Problem(file, message) for message in messages])
    return written if name in (None, written.run["metadata"].get("name")) else _renamed(written, str(name))


def _fresh(manifest: Manifest) -> Manifest:
    metadata = {field: value for field, value in manifest["metadata"].items() if field not in _SERVERS_OWN}
    return {field: value for field, value in manifest.items() if field != "status"} | {"metadata": metadata}


def _mismatches(file: RunFile, namespace: str | None) -> Iterator[str]:
    name = file.run["metadata"].get("name")
    namespace = namespace or file.run["metadata"].get("namespace")
    for other in file.others:
        if not isinstance(other.get("metadata"), dict):
            yield f"its {other['kind']} has no metadata; give it a name"
    for manifest in (file.run, *file.arrivals):
        if (own := manifest["metadata"].get("namespace")) and own != namespace:
            wanted = f"the run goes to {namespace!r}" if namespace else "the run names none"
            yield f"a {manifest['kind']} names namespace {own!r}, but {wanted}; make them agree"
    for arrival in file.arrivals:
        if arrival["spec"]["run"] != name:
            yield f"a TaskArrival is for run {arrival['spec']['run']!r}, which is not the file's run"


def _renamed(file: RunFile, name: str) -> RunFile:
    """Arrivals get new names too, since those of an earlier run cannot be changed."""

    def named(manifest: Manifest, new: str) -> Manifest:
        rest = {field: value for field, value in manifest["metadata"].items() if field != "generateName"}
        return manifest | {"metadata": rest | {"name": new}}

    arrivals = [
        named(it, f"{name}-arrival-{number}") | {"spec": it["spec"] | {"run": name}}
        for number, it in enumerate(file.arrivals, 1)
    ]
    return RunFile(named(file.run, name), arrivals, file.others)
