"""What `aosctl explain` prints."""

import shlex
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from aos_operator.api import resources
from aos_operator.api.names import RUN_LABEL
from aos_operator.api.status import Progress
from aos_operator.api.trial import TrialSpec, TrialStatus
from aos_operator.cli.options import Output
from aos_operator.cli.progress import progress_line, trial_line
from aos_operator.client.operator_pod import require_operator
from aos_operator.client.stored_runs import StoreArchive
from aos_operator.kube.errors import ClientError
from aos_operator.report.explanation import Failure, explain_task, explanation_lines, summarise_failures
from aos_operator.report.formats import make_table, to_json, to_terminal
from aos_operator.report.loading import LoadedRun, load_run, trial_title
from aos_operator.report.tables import failures_table
from aos_operator.sdk.archives import require_task
from aos_operator.store.archive import RunArchive
from aos_operator.stream.record import describe_wait
from aos_operator.stream.text import escape_controls

_MOST_LISTED = 50


class Unfinished(Struct, frozen=True):
    trial: str
    state: str
    tasks: dict[str, int]  # how many, by what they wait for


class Explanation(Struct, frozen=True, rename="camel"):
    name: str
    phase: str
    message: str
    progress: Progress | None
    waits_for: list[str]
    unfinished: list[Unfinished]
    troubles: list[Failure]
    kept_pods: list[str]


def explain_run(archive: RunArchive, output: Output) -> str:
    run = load_run(archive)
    live = archive if isinstance(archive, StoreArchive) and archive.is_live else None
    status = run.status
    it = Explanation(
        run.name,
        status.phase,
        status.message or "",
        status.progress,
        list(_waits_for(run, live, is_deleted=isinstance(archive, StoreArchive) and not live)),
        _unfinished(run, live),
        summarise_failures(run),
        _kept_pods(run, live) if live else [],
    )
    if output is Output.JSON:
        return to_json(it)
    lines = [f"Run {it.name} is {run.state}"]
    lines += [progress_line(status.model_copy(update={"message": None}))] if status.progress else []
    waits = (
        (one.trial, one.state, "; ".join(f"{count} {why}" for why, count in one.tasks.items()))
        for one in it.unfinished[:_MOST_LISTED]
    )
    shells = ((pod, f"kubectl exec -it {live.cluster.scope} {pod} -- sh") for pod in it.kept_pods if live)
    hint = [
        f"For one task: aosctl explain RUN --task {shlex.quote(one.task)}" for one in it.troubles if one.task
    ]
    tables = [
        make_table(f"Unfinished trials: {len(it.unfinished):,}", "Trial|State|Its tasks", waits, labels=3),
        failures_table(it.troubles)._replace(notes=list(map(escape_controls, hint[:1]))),
        make_table("Kept pods", "Pod|To look inside", shells),
    ]
    return to_terminal([*lines, *it.waits_for], [one for one in tables if one.rows])


def task_text(archive: RunArchive, task: str, output: Output) -> str:
    require_task(archive, task)
    records = [trial.record for trial in load_run(archive).trials if task in trial.record.tasks]
    accounts = [explain_task(archive, record, record.tasks[task]) for record in records]
    is_excluded = task in archive.stored.design.excluded
    if output is Output.JSON:
        return to_json({"task": task, "excluded": is_excluded, "trials": accounts})
    blocks = [f"Task {task}" + " (excluded from the scores)" * is_excluded]
    blocks += ["\n".join(explanation_lines(it)) for it in accounts] or ["No trial with it has started."]
    return escape_controls("\n\n".join(blocks)) + "\n"


def _why_unattended(live: StoreArchive) -> Iterator[str]:
    try:
        require_operator(live.cluster)
    except ClientError as error:
        yield f"Why: {error}."


def _waits_for(run: LoadedRun, live: StoreArchive | None, *, is_deleted: bool) -> Iterator[str]:
    status, spec = run.status, run.stored.resource["spec"]
    if status.phase.is_final:
        return
    if is_deleted:
        yield "It was deleted before it ended."
    elif status.progress is None and not run.trials:
        git = ", or is fetching its suite" * ("git" in spec["suite"])
        yield f"The operator has not taken it up{git}."
        yield from _why_unattended(live) if live else ()
    elif (it := status.progress) and (queued := it.trials - it.trials_running - it.trials_finished):
        yield f"{queued:,} trial(s) wait their turn, with a parallelism of {spec['parallelism']}."
    is_external = any(one["arrivals"]["process"] == "External" for one in spec.get("workloads", []))
    if is_external and any(one.record.sealed is None and not one.summary for one in run.trials):
        yield "Its stream waits for a TaskArrival with last: true, or for its time limit."


def _unfinished(run: LoadedRun, live: StoreArchive | None) -> list[Unfinished]:
    """What the cluster holds a trial up for is in its status, and not in its journal."""
    records = {it.record.header.trial: it.record for it in run.trials}
    states = {name: trial_title(it) for name, it in records.items() if not it.has_finished}
    for trial in live.cluster.list(resources.TRIAL, f"{RUN_LABEL}={run.name}") if live else ():
        if not (status := TrialStatus.model_validate(trial.get("status", {}))).phase.is_final:
            states[trial["metadata"]["name"]] = trial_line(TrialSpec.model_validate(trial["spec"]), status)

    def reasons(name: str) -> Iterator[str]:
        for task in records[name].tasks.values() if name in records else ():
            if task.grade is None:
                yield describe_wait(task, records[name].header) or task.phase.lower()

    return [Unfinished(name, state, Counter(reasons(name))) for name, state in sorted(states.items())]


def _kept_pods(run: LoadedRun, live: StoreArchive) -> list[str]:
    if "keepSandbox" not in run.stored.resource["spec"]:
        return []
    ended = {pod for trial in run.trials if trial.summary for pod in trial.record.pods}
    return [name for name in live.cluster.pod_names(f"{RUN_LABEL}={run.name}") if name in ended]
