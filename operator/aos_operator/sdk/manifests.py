"""What the command line changes in a run's file, and the order in which its objects are made."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from aos_operator.api import resources
from aos_operator.api.names import MAX_LABEL_LENGTH
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.status import Phase
from aos_operator.planning.manifests import is_other_resource, validate_manifest
from aos_operator.report.loading import LoadedRun
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import StoredRun
from aos_operator.stream.events import Finished
from aos_operator.stream.record import ungraded_tasks
from aos_operator.suites.suite import Suite, compute_suite_digest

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
    arrivals = [_fresh(it) for it in manifests if not is_run(it) and not is_other_resource(it)]
    written = RunFile(runs[0], arrivals, [it for it in manifests if is_other_resource(it)])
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


_NOT_CARRIED_OVER = ("budget", "retryOf", "suspend", "cancel")
_RANDOM_LETTERS = 5  # that the API server adds to a generateName


def stored_file(stored: StoredRun, suite: Suite | None) -> RunFile:
    """With the suite that it ran, whatever its branch holds by now, or else with `suite`."""
    run = {field: stored.resource[field] for field in ("apiVersion", "kind", "spec")}
    run["metadata"] = {"name": stored.resource["metadata"]["name"]}
    if suite or "tasks" not in run["spec"]["suite"]:
        run = with_digest(run, compute_suite_digest(suite) if suite else stored.suite_digest)
    validate_manifest(run, suite)
    return RunFile(run, [], [])


def as_regrade(file: RunFile, keys: RunKeys, stored: StoredRun, name: str | None) -> RunFile:
    """It has no labels, or a campaign would count one measurement twice."""
    if (phase := stored.resource.get("status", {}).get("phase")) != Phase.SUCCEEDED:
        state = f"is {phase}" if phase and Phase(phase).is_final else "has not ended"
        raise InvalidInputError(
            [Problem("", f"run {keys.name} {state}; only one that succeeded is regraded")]
        )
    spec = {field: value for field, value in file.run["spec"].items() if field not in _NOT_CARRIED_OVER}
    spec["isolated"] = {field: it for field, it in (spec.get("isolated") or {}).items() if field != "from"}
    spec["grading"] = (spec.get("grading") or {}) | {"outputsFrom": {"name": keys.name, "uid": keys.uid}}
    metadata = _named_after(keys.name, "-regraded-", name)
    return RunFile(file.run | {"metadata": metadata, "spec": spec}, [], file.others)


def as_retry(file: RunFile, earlier: LoadedRun, name: str | None, *, is_live: bool) -> RunFile | None:
    """None if nothing is left to do. It has the earlier run's labels, and takes its place in a campaign."""
    stored = earlier.stored
    if is_live and not earlier.status.phase.is_final:
        raise InvalidInputError([Problem("", f"run {earlier.name} has not ended; wait, or set spec.cancel")])
    if not stored.suite_digest:
        raise InvalidInputError([Problem("", f"run {earlier.name} never began; mend its file and run that")])
    records = [trial.record for trial in earlier.trials]
    is_complete = all(
        isinstance(it.ending, Finished) and not (it.exclusions or ungraded_tasks(it)) for it in records
    )
    if earlier.is_whole and is_complete:
        return None
    run = file.run if "tasks" in file.run["spec"]["suite"] else with_digest(file.run, stored.suite_digest)
    spec = {field: it for field, it in run["spec"].items() if field not in ("suspend", "cancel")}
    spec["retryOf"] = {"name": earlier.name, "uid": stored.resource["metadata"]["uid"]}
    metadata = _named_after(re.sub("-retried-[a-z0-9]{5}$", "", earlier.name), "-retried-", name)
    metadata["labels"] = stored.resource["metadata"].get("labels", {})
    return RunFile(run | {"metadata": metadata, "spec": spec}, [], file.others)


def _named_after(earlier: str, suffix: str, name: str | None) -> Manifest:
    stem = earlier[: MAX_LABEL_LENGTH - len(suffix) - _RANDOM_LETTERS].rstrip("-.")
    return {"name": name} if name else {"generateName": stem + suffix}
