"""Proves a suite on a cluster: starts the proof runs one at a time, and deletes each when it ends."""

import secrets
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator.api import resources
from aos_operator.api.names import RUN_LABEL, WORKLOAD_LABEL
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.trial import ArrivalStatus
from aos_operator.api.yaml_text import Document
from aos_operator.client.cluster import Cluster
from aos_operator.client.operator_pod import require_operator
from aos_operator.client.store import UploadProgress, open_store
from aos_operator.client.watch import RunSnapshot
from aos_operator.errors import AosWarning
from aos_operator.planning.plan import RunPlan
from aos_operator.sdk.arguments import as_base
from aos_operator.sdk.client import Client
from aos_operator.sdk.image_records import record_images
from aos_operator.sdk.manifests import is_run
from aos_operator.sdk.missing_images import build_missing, built_tasks, supply_desktop
from aos_operator.sdk.proof_runs import ProofRun, Purpose, proof_runs, streams_to_prove, template_plan
from aos_operator.sdk.proof_verdicts import Proof, ResultKey, Results, decide_proof, run_results
from aos_operator.sdk.run import Run
from aos_operator.sdk.suites import SuiteSource, read_suite
from aos_operator.sdk.validation import read_documents
from aos_operator.suites.support import SuiteSupport, assess_support

DEFAULT_TIMEOUT_SECONDS = 24 * 3600.0
_TIMED_OUT = "--timeout was reached"

# Waits for a run, given a label such as "Run 1 of 3" and a timeout. It returns the run's last snapshot.
FollowRun = Callable[[Run, str, float], RunSnapshot]


class ProofResult(NamedTuple):
    support: SuiteSupport
    proof: Proof
    timed_out: bool


def prove_suite(
    suite: SuiteSource,
    client: Client,
    follow: FollowRun,
    *,
    template: Path | None = None,
    base: str | None = None,
    gpus: int = 0,
    timeout: float | None = None,
    on_upload: UploadProgress | None = None,
) -> ProofResult:
    """Prove a suite. `template` is a run file whose other settings, such as the machine, the runs take."""
    folder, base = read_suite(suite), as_base(base)
    if any(it.recording for it in folder.suite.tasks):
        message = "holds recorded conversations, which have no solutions or graders to prove; leave out --run"
        raise InvalidInputError([Problem(str(folder.path), message)])
    deadline = time.monotonic() + (timeout or DEFAULT_TIMEOUT_SECONDS)
    document = _read_template(template) if template else None
    try:
        plan = template_plan(document.content if document else None, folder.suite)
        support = replace(assess_support(plan.selection, gpus), digest=str(plan.spec.suite.digest))
        runs = proof_runs(plan, support)
    except InvalidInputError as error:
        raise InvalidInputError(_locate_in_template(error.problems, template, document)) from error
    results: dict[ResultKey, ArrivalStatus] = {}
    if runs:
        cluster = client.cluster_for(document.content["metadata"].get("namespace") if document else None)
        require_operator(cluster)
        images = {image for run in runs for image in RunPlan(run.spec, folder.suite).images}
        supply_desktop(cluster, images)
        build_missing(cluster, [run.spec for run in runs], folder, base)
        support = replace(
            assess_support(plan.selection, gpus, built_tasks(cluster, folder)), digest=support.digest
        )
        with open_store(cluster) as store:
            store.push(folder.suite, folder.contents, on_upload)
        record_images(cluster, images)
        prefix = f"proof-{secrets.token_hex(3)}"
        for number, run in enumerate(runs, start=1):
            name, label = f"{prefix}-{number}-{run.purpose}", f"Run {number} of {len(runs)}"
            results |= _execute(cluster, run, name, label, deadline - time.monotonic(), follow)
    proof = decide_proof(support, streams_to_prove(plan), results)
    return ProofResult(support, proof, timed_out=time.monotonic() >= deadline)


def _read_template(path: Path) -> Document:
    documents = read_documents(path)
    runs = [document for document in documents if is_run(document.content)]
    if len(runs) != 1:
        raise InvalidInputError([Problem(str(path), f"holds {len(runs)} BenchmarkRuns; give one")])
    if len(documents) > 1:
        message = f"{path}: only its BenchmarkRun is read; apply the rest with kubectl"
        warnings.warn(message, AosWarning, stacklevel=3)
    return runs[0]


def _locate_in_template(
    problems: Sequence[Problem], template: Path | None, document: Document | None
) -> list[Problem]:
    if document is None:
        return [*problems, Problem("", "put these fields in a BenchmarkRun, and give it as --template")]
    return [it._replace(location=f"{template}:{document.line_of(it.field)}") for it in problems]


def _execute(
    cluster: Cluster, run: ProofRun, name: str, label: str, timeout: float, follow: FollowRun
) -> Results:
    if timeout <= 0:
        return run_results(run, {}, _TIMED_OUT)
    try:
        snapshot = follow(Run(cluster, cluster.create(run.manifest(name))), label, timeout)
        arrivals = {}
        for arrival in cluster.list(resources.ARRIVAL, f"{RUN_LABEL}={name}"):
            stream = arrival["metadata"]["labels"][WORKLOAD_LABEL] if run.purpose is Purpose.STREAM else None
            key = ResultKey(run.purpose, arrival["spec"]["task"], stream)
            arrivals[key] = ArrivalStatus.model_validate(arrival.get("status", {}))
    finally:
        cluster.delete(resources.RUN, name)
    ending = f"the run ended as {snapshot.status.phase}" if snapshot.has_stopped else _TIMED_OUT
    return run_results(run, arrivals, ": ".join(filter(None, [ending, snapshot.status.message])))
