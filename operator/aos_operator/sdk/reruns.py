"""Builds the manifests of a run that retries or regrades an earlier run. These functions do no I/O."""

import re

from aos_operator.api.names import MAX_LABEL_LENGTH
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.status import Phase
from aos_operator.planning.design import spec_as_written
from aos_operator.planning.manifests import validate_manifest
from aos_operator.report.loading import LoadedRun
from aos_operator.sdk.manifests import (
    Manifest,
    RunManifests,
    replace_suite_with_digest,
    run_manifest,
    without,
)
from aos_operator.store.runs import StoredRun
from aos_operator.stream.events import Finished
from aos_operator.stream.record import ungraded_tasks
from aos_operator.suites.suite import Suite, compute_suite_digest

_GENERATED_SUFFIX_CHARS = 5  # The API server appends this many characters to a generateName.


def stored_manifests(stored: StoredRun, suite: Suite | None) -> RunManifests:
    """Rebuild an earlier run's manifest, with `suite` or else with exactly the suite that it ran.

    The suite is pinned by its digest, because a git branch may have moved since. The campaign's cap is left
    out: it holds anyway, and if it was raised since, the old figure would suspend every run.
    """
    spec = spec_as_written(stored.resource["spec"], stored.design)
    if "budget" in spec:
        spec = {**spec, "budget": without(spec["budget"], ["campaignUsd"])}
    run = run_manifest({"name": stored.resource["metadata"]["name"]}, spec)
    if suite or "tasks" not in run["spec"]["suite"]:
        run = replace_suite_with_digest(run, compute_suite_digest(suite) if suite else stored.suite_digest)
    validate_manifest(run, suite)
    return RunManifests(run)


def regrade_manifests(base: RunManifests, earlier: StoredRun, name: str | None) -> RunManifests:
    """Turn `base` into a run that grades the artifacts of `earlier` again.

    The new run has no labels, so that a campaign does not count one measurement twice.
    """
    reference = _reference_to(earlier)
    if earlier.design.is_replay:
        raise _invalid(f"run {reference['name']} is a replay, which leaves nothing to grade; run it again")
    if (phase := earlier.resource.get("status", {}).get("phase")) != Phase.SUCCEEDED:
        state = f"is {phase}" if phase and Phase(phase).is_final else "has not ended"
        raise _invalid(f"run {reference['name']} {state}; only one that succeeded is regraded")
    spec = without(base.run["spec"], ["budget", "retryOf", "suspend", "cancel"])
    spec["isolated"] = without(spec.get("isolated") or {}, ["from"])
    spec["grading"] = (spec.get("grading") or {}) | {"outputsFrom": reference}
    metadata = _derived_metadata(reference["name"], "-regraded-", name)
    return RunManifests(run_manifest(metadata, spec), others=base.others)


def retry_manifests(base: RunManifests, earlier: LoadedRun, name: str | None) -> RunManifests | None:
    """Turn `base` into a run that does what `earlier` left without a result. Return None if nothing is left.

    The new run has the earlier run's labels, and takes its place in a campaign.
    """
    stored = earlier.stored
    if earlier.is_live and not earlier.status.phase.is_final:
        raise _invalid(f"run {earlier.name} has not ended; wait, or set spec.cancel")
    if not stored.suite_digest:
        raise _invalid(f"run {earlier.name} never began; fix its file and run that")
    records = [trial.record for trial in earlier.trials]
    has_every_result = all(
        isinstance(it.ending, Finished) and not (it.exclusions or ungraded_tasks(it)) for it in records
    )
    if earlier.is_whole and has_every_result:
        return None
    is_inline = "tasks" in base.run["spec"]["suite"]
    run = base.run if is_inline else replace_suite_with_digest(base.run, stored.suite_digest)
    spec = without(run["spec"], ["suspend", "cancel"]) | {"retryOf": _reference_to(stored)}
    metadata = _derived_metadata(re.sub("-retried-[a-z0-9]{5}$", "", earlier.name), "-retried-", name)
    metadata["labels"] = stored.resource["metadata"].get("labels", {})
    return RunManifests(run_manifest(metadata, spec), others=base.others)


def _reference_to(run: StoredRun) -> dict[str, str]:
    return {field: run.resource["metadata"][field] for field in ("name", "uid")}


def _derived_metadata(earlier_name: str, suffix: str, name: str | None) -> Manifest:
    stem = earlier_name[: MAX_LABEL_LENGTH - len(suffix) - _GENERATED_SUFFIX_CHARS].rstrip("-.")
    return {"name": name} if name else {"generateName": stem + suffix}


def _invalid(message: str) -> InvalidInputError:
    return InvalidInputError([Problem("", message)])
