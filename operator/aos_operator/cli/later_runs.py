"""The runs that regrade or finish an earlier one."""

import re

from aos_operator.api.names import LABEL_LIMIT
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.status import Phase
from aos_operator.cli.run_file import Manifest, RunFile, with_digest
from aos_operator.planning.manifests import check_manifest
from aos_operator.report.loading import LoadedRun
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import StoredRun
from aos_operator.stream.events import Finished
from aos_operator.stream.record import ungraded_tasks
from aos_operator.suites.suite import Suite, compute_suite_digest

_NOT_CARRIED_OVER = ("budget", "retryOf", "suspend", "cancel")
_RANDOM_LETTERS = 5  # that the API server adds to a generateName


def stored_file(stored: StoredRun, suite: Suite | None) -> RunFile:
    """With the suite that it ran, whatever its branch holds by now, or else with `suite`."""
    run = {field: stored.resource[field] for field in ("apiVersion", "kind", "spec")}
    run["metadata"] = {"name": stored.resource["metadata"]["name"]}
    if suite or "tasks" not in run["spec"]["suite"]:
        run = with_digest(run, compute_suite_digest(suite) if suite else stored.suite_digest)
    check_manifest(run, suite)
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
        isinstance(it.ending, Finished) and not (it.left_out or ungraded_tasks(it)) for it in records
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
    stem = earlier[: LABEL_LIMIT - len(suffix) - _RANDOM_LETTERS].rstrip("-.")
    return {"name": name} if name else {"generateName": stem + suffix}
