"""aosctl suite check --run: starts the runs that prove a suite, one at a time, and deletes each."""

import secrets
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import typer
from msgspec.structs import replace

from aos_operator.api import resources
from aos_operator.api.names import RUN_LABEL, WORKLOAD_LABEL
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.trial import ArrivalStatus
from aos_operator.api.yaml_text import Document
from aos_operator.cli.options import Exit, Output, connect, fail, show_json
from aos_operator.cli.progress import push_shown, show_progress
from aos_operator.cli.suite_check import show
from aos_operator.client.cluster import Cluster
from aos_operator.client.operator_pod import require_operator
from aos_operator.client.watch import follow
from aos_operator.sdk.manifests import Manifest, is_run
from aos_operator.sdk.proof_runs import ProofRun, Purpose, proof_runs, streams_of, template_plan
from aos_operator.sdk.proof_verdicts import Place, Results, proof_lines, proof_of, results_of
from aos_operator.sdk.validation import read_documents
from aos_operator.suites.suite import Suite, SuiteContents
from aos_operator.suites.support import assess_support

DEFAULT_TIMEOUT = 24 * 3600.0
_OUT_OF_TIME = "--timeout was reached"


class Settings(NamedTuple):
    template: Path | None
    gpus: int
    timeout: float | None
    output: Output
    namespace: str | None
    context: str | None


def prove(suite: Suite, contents: SuiteContents, settings: Settings) -> Exit:
    deadline = time.monotonic() + (settings.timeout or DEFAULT_TIMEOUT)
    document = _read_template(settings.template) if settings.template else None
    template: Manifest | None = document.content if document else None
    with _blamed_on(settings.template, document):
        plan = template_plan(template, suite)
        support = replace(assess_support(plan.selection, settings.gpus), digest=str(plan.spec.suite.digest))
        runs = proof_runs(plan, support)
    results: Results = {}
    if runs:
        namespace = template["metadata"].get("namespace") if template else None
        cluster = connect(settings.namespace or namespace, settings.context)
        require_operator(cluster)
        push_shown(cluster, suite, contents)
        results = _run_all(cluster, runs, deadline)
    proof = proof_of(support, streams_of(plan), results)
    if settings.output is Output.JSON:
        show_json(msgspec.to_builtins(support) | {"proof": proof})
    else:
        show(support, Output.TEXT)
        typer.echo("\n".join(["", *proof_lines(proof)]))
    if proof.proven:
        return Exit.OK
    return Exit.UNFINISHED if time.monotonic() >= deadline else Exit.FAILED


def _read_template(path: Path) -> Document:
    with _blamed_on(path, None):
        documents = read_documents(path)
        runs = [it for it in documents if is_run(it.content)]
        if len(runs) != 1:
            raise InvalidInputError([Problem("", f"holds {len(runs)} BenchmarkRuns; give one")])
    if len(documents) > 1:
        typer.echo(f"warning: {path}: only its BenchmarkRun is read; apply the rest with kubectl", err=True)
    return runs[0]


@contextmanager
def _blamed_on(template: Path | None, document: Document | None) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        if template is None:
            fail(Exit.INVALID, *error.lines, "put these fields in a BenchmarkRun, and give it as --template")
        places = [
            f"{template}:{document.line_of(it.field)}" if document else template for it in error.problems
        ]
        fail(Exit.INVALID, *(f"{place}: {line}" for place, line in zip(places, error.lines, strict=False)))


def _run_all(cluster: Cluster, runs: Sequence[ProofRun], deadline: float) -> Results:
    # So that a cancelled CI job deletes its run too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stem = f"proof-{secrets.token_hex(3)}"
    results: dict[Place, ArrivalStatus] = {}
    for number, run in enumerate(runs, start=1):
        if (left := deadline - time.monotonic()) > 0:
            name = f"{stem}-{number}-{run.purpose}"
            typer.echo(f"Run {number} of {len(runs)}: {name} in namespace {cluster.namespace}", err=True)
            results |= _run(cluster, run, name, left)
        else:
            results |= results_of(run, {}, _OUT_OF_TIME)
    return results


def _run(cluster: Cluster, run: ProofRun, name: str, timeout: float) -> Results:
    try:
        cluster.create(run.manifest(name))
        state = show_progress(follow(cluster, name, timeout))
        arrivals = {}
        for arrival in cluster.list(resources.ARRIVAL, f"{RUN_LABEL}={name}"):
            stream = arrival["metadata"]["labels"][WORKLOAD_LABEL] if run.purpose is Purpose.STREAM else None
            place = Place(run.purpose, arrival["spec"]["task"], stream)
            arrivals[place] = ArrivalStatus.model_validate(arrival.get("status", {}))
    finally:
        cluster.delete(resources.RUN, name)
    ending = f"the run ended as {state.status.phase}" if state.has_stopped else _OUT_OF_TIME
    return results_of(run, arrivals, ": ".join(filter(None, [ending, state.status.message])))
