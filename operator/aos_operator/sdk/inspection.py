"""Looks inside a run for debugging: what it waits for, what went wrong, and what its agents printed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct

from aos_operator.api import resources
from aos_operator.api.campaign import campaign_of
from aos_operator.api.names import RUN_LABEL
from aos_operator.api.status import Phase, Progress
from aos_operator.api.trial import TrialSpec, TrialStatus
from aos_operator.client.logs import LogChunk, read_logs
from aos_operator.client.operator_pod import require_operator
from aos_operator.client.stored_runs import StoreArchive
from aos_operator.client.watch import Trial
from aos_operator.kube.errors import ClusterError
from aos_operator.planning.trial_filter import TrialFilter
from aos_operator.report import explanation
from aos_operator.report.campaign import how_to_resume
from aos_operator.report.explanation import Failure, TaskExplanation, summarise_failures
from aos_operator.report.hooks import FailedHook, failed_hooks
from aos_operator.report.loading import LoadedRun, load_run, trial_title
from aos_operator.sdk.archives import Archives, RunRef
from aos_operator.sdk.campaign import read_campaign
from aos_operator.sdk.client import Client
from aos_operator.store.archive import RunArchive
from aos_operator.stream.proof import Finding, PreflightRecord
from aos_operator.stream.record import describe_wait

MAX_HOOKS_SHOWN = 5  # for a whole run


class UnfinishedTrial(Struct, frozen=True):
    trial: str
    state: str
    tasks: dict[str, int]  # the number of ungraded tasks, by what they wait for


class RunExplanation(Struct, frozen=True, rename="camel"):
    name: str
    phase: str
    message: str
    state: str  # the phase and its reason in one line
    progress: Progress | None
    waits_for: list[str]
    fix: str  # the command that resumes it, if its campaign's cap is spent
    unfinished: list[UnfinishedTrial]
    troubles: list[Failure]
    kept_pods: list[str]  # finished pods that spec.keepSandbox keeps for debugging
    preflight: PreflightRecord | None = None
    failed_hooks: Sequence[FailedHook] = ()  # the first MAX_HOOKS_SHOWN


class TaskHistory(Struct, frozen=True, rename="camel"):
    task: str
    excluded: bool
    trials: list[TaskExplanation]
    preflight: Finding | None = None  # why it is left out or unproven
    failed_hooks: Sequence[FailedHook] = ()


def explain_run(run: "RunRef", client: Client) -> RunExplanation:
    """Say what a run is waiting for, and what has gone wrong in it."""
    with Archives([run], client=client, with_secrets=True) as (archive,):
        loaded = load_run(archive)
        live = archive if isinstance(archive, StoreArchive) and archive.is_live else None
        of_campaign = _how_to_resume_campaign(loaded, live) if live else ""
        found = failed_hooks(archive, [it.record for it in loaded.trials], _findings(archive))
        hooks = list(islice(found, MAX_HOOKS_SHOWN))
    return RunExplanation(
        name=loaded.name,
        phase=loaded.status.phase,
        message=loaded.status.message or "",
        state=loaded.state,
        progress=loaded.status.progress,
        waits_for=list(_wait_reasons(loaded, live)),
        fix=of_campaign,
        unfinished=_unfinished_trials(loaded, live),
        troubles=summarise_failures(loaded),
        kept_pods=_kept_pods(loaded, live) if live else [],
        preflight=loaded.stored.preflight,
        failed_hooks=hooks,
    )


def explain_task(run: "RunRef", task: str, client: Client) -> TaskHistory:
    """Say why a task scored as it did in each trial."""
    with Archives([run], client=client, with_secrets=True) as (archive,):
        TrialFilter(task).check(archive.keys.name, archive.stored.design, archive.stored.left_out)
        records = [trial.record for trial in load_run(archive).trials if task in trial.record.tasks]
        trials = [explanation.explain_with_excerpts(archive, it, it.tasks[task]) for it in records]
        hooks = list(failed_hooks(archive, records, _findings(archive), task))
    finding = next((it for it in _findings(archive) if it.task == task), None)
    return TaskHistory(
        task, task in (*archive.stored.design.excluded, *archive.stored.left_out), trials, finding, hooks
    )


def _findings(archive: RunArchive) -> tuple[Finding, ...]:
    preflight = archive.stored.preflight
    return (*preflight.left_out, *preflight.unproven) if preflight else ()


def logs(
    run: "RunRef", client: Client, wanted: TrialFilter, *, role: str, follow: bool
) -> Iterator[LogChunk]:
    """Yield what each matching "agent", "grader" or "policy" printed. `follow` waits for trials to end."""
    with Archives([run], client=client, with_secrets=True) as (archive,):
        wanted.check(archive.keys.name, archive.stored.design, archive.stored.left_out)
        yield from read_logs(archive, wanted, role, follow=follow)


def _wait_reasons(run: LoadedRun, live: StoreArchive | None) -> Iterator[str]:
    progress, spec = run.status.progress, run.stored.resource["spec"]
    if run.status.phase.is_final:
        return
    if run.is_live is False:
        yield "It was deleted before it ended."
        return
    if progress is None and (it := run.status.preflight):
        yield f"Its preflight has settled {it.proven + it.unproven + it.left_out:,} of {it.tasks:,} tasks."
    elif progress is None and not run.trials:
        fetching = ", or is fetching its suite" if "git" in spec["suite"] else ""
        yield f"The operator has not taken it up{fetching}."
        try:
            if live:
                require_operator(live.cluster)
        except ClusterError as error:
            yield f"Why: {error}."
    elif progress and (queued := progress.trials - progress.trials_running - progress.trials_finished):
        yield f"{queued:,} trial(s) wait their turn, with a parallelism of {spec['parallelism']}."
    has_external_arrivals = any(it["arrivals"]["process"] == "External" for it in spec.get("workloads", []))
    if has_external_arrivals and any(
        trial.record.sealed is None and not trial.summary for trial in run.trials
    ):
        yield "Its stream waits for a TaskArrival with last: true, or for its time limit."


def _how_to_resume_campaign(run: LoadedRun, live: StoreArchive) -> str:
    if run.status.phase is not Phase.SUSPENDED or not (name := campaign_of(run.stored.resource)):
        return ""
    return how_to_resume(read_campaign(live.cluster, live.store, name), live.cluster.cli_options)


def _unfinished_trials(run: LoadedRun, live: StoreArchive | None) -> list[UnfinishedTrial]:
    records = {trial.record.header.trial: trial.record for trial in run.trials}
    states = {name: trial_title(record) for name, record in records.items() if not record.has_finished}
    # Only a trial's status says why the cluster delays it, such as a pod that cannot be scheduled.
    for resource in live.cluster.list(resources.TRIAL, f"{RUN_LABEL}={run.name}") if live else ():
        if not (status := TrialStatus.model_validate(resource.get("status", {}))).phase.is_final:
            states[resource["metadata"]["name"]] = Trial(
                TrialSpec.model_validate(resource["spec"]), status
            ).describe()

    def task_states(name: str) -> Iterator[str]:
        for task in records[name].tasks.values() if name in records else ():
            if task.grade is None:
                yield describe_wait(task, records[name].header) or task.phase.lower()

    return [
        UnfinishedTrial(name, state, Counter(task_states(name))) for name, state in sorted(states.items())
    ]


def _kept_pods(run: LoadedRun, live: StoreArchive) -> list[str]:
    if "keepSandbox" not in run.stored.resource["spec"]:
        return []
    finished = {pod for trial in run.trials if trial.summary for pod in trial.record.pods}
    return [name for name in live.cluster.pod_names(f"{RUN_LABEL}={run.name}") if name in finished]
