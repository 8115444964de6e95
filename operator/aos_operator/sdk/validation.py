"""Reads and validates run files, with no cluster."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from aos_operator.api.campaign import campaign_of
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import RunSpec
from aos_operator.api.trial import ArrivalSpec
from aos_operator.api.units import format_bytes, format_cpu
from aos_operator.api.yaml_text import Document, parse_documents
from aos_operator.errors import AosWarning
from aos_operator.planning.budgets import campaign_warnings
from aos_operator.planning.custom_policies import source_problem
from aos_operator.planning.manifests import arrival_problem, is_other_resource, validate_manifest
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.proofs import wants_preflight, why_unprovable
from aos_operator.planning.validation import plan_warnings
from aos_operator.sdk.arguments import as_json, as_path, wrong_type
from aos_operator.sdk.manifests import Manifest, replace_suite_with_digest, run_manifest
from aos_operator.sdk.policy_files import NO_EDITS, Params, PolicyEdits, PolicyFiles, read_edits
from aos_operator.sdk.suites import SuiteSource, read_suite
from aos_operator.suites.suite import Suite, compute_suite_digest

MAX_FILE_BYTES = 16 * 2**20

# The path of a YAML or JSON file, a BenchmarkRun manifest, or just the run's spec.
RunSource = str | PathLike[str] | Mapping[str, Any] | RunSpec


@dataclass
class Validation:
    """The contents of a valid run file."""

    source: str  # the file's path, for messages
    summaries: list[str] = field(default_factory=list)  # a line for each run, and one for the arrivals
    warnings: list[str] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)
    plans: list[tuple[str, RunPlan]] = field(default_factory=list)  # each run's name and plan
    # The runs whose suite is in git or in the store. Only their specs were checked, and not their tasks.
    unplanned: list[tuple[str, RunSpec]] = field(default_factory=list)
    campaigns: dict[str, str] = field(default_factory=dict)  # by the run's name; empty if it has none

    def warn(self) -> None:
        """Issue each of the warnings as an AosWarning."""
        for warning in self.warnings:
            warnings.warn(f"{self.source}: {warning}", AosWarning, stacklevel=3)


def validate(
    run: RunSource, suite: SuiteSource | None = None, *, policy: PolicyFiles = None, params: Params = None
) -> Validation:
    """Check runs and arrivals as the API server and the operator would. Raises InvalidInputError.

    `suite` is a folder or .jsonl file that replaces the source in `spec.suite`. `policy` is the file of a
    Custom policy, or several, whose code is compiled but not run. `params` gives Custom policies' params a
    value, or a list of values that each get a copy of the policy.
    """
    return validate_with_suite(run, read_suite(suite).suite if suite else None, read_edits(policy, params))


def validate_with_suite(run: RunSource, suite: Suite | None, edits: PolicyEdits = NO_EDITS) -> Validation:
    is_file = isinstance(run, str | PathLike)
    result = Validation(str(run) if is_file else "the run")
    documents = read_documents(as_path(run)) if isinstance(run, str | PathLike) else _object_documents(run)
    if suite:
        digest = compute_suite_digest(suite)
        documents = [Document(replace_suite_with_digest(it.content, digest), it.lines) for it in documents]
    documents = [Document(edits.apply(it.content), it.lines) for it in documents]
    result.manifests = [document.content for document in documents]
    if not (documents := [document for document in documents if not is_other_resource(document.content)]):
        raise InvalidInputError([Problem(result.source, "holds no BenchmarkRun and no TaskArrival")])
    problems = [
        problem._replace(location=f"{result.source}:{document.line_of(problem.field)}" if is_file else "")
        for document, problem in _check_documents(documents, suite, result)
    ]
    if problems:
        raise InvalidInputError(problems)
    return result


def check_together(validations: Iterable[Validation]) -> list[str]:
    """Return warnings about the runs of valid files that show only when their campaigns are seen whole."""
    campaigns: defaultdict[str, dict[str, RunSpec]] = defaultdict(dict)
    for it in validations:
        for name, spec in (*((name, plan.spec) for name, plan in it.plans), *it.unplanned):
            campaigns[it.campaigns[name]][name] = spec
    return [warning for name, runs in campaigns.items() if name for warning in campaign_warnings(name, runs)]


def read_documents(path: Path) -> list[Document]:
    """Parse a YAML or JSON file. Every error names the file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInputError([Problem(str(path), f"cannot be read: {error.strerror}")]) from error
    if len(data) > MAX_FILE_BYTES:
        message = f"is larger than {MAX_FILE_BYTES // 2**20} MiB; split it"
        raise InvalidInputError([Problem(str(path), message)])
    try:
        return parse_documents(data)
    except InvalidInputError as error:
        raise InvalidInputError([it._replace(location=str(path)) for it in error.problems]) from error


def _object_documents(run: Mapping[str, Any] | RunSpec) -> list[Document]:
    if isinstance(run, RunSpec):
        return [Document(run_manifest({"generateName": "run-"}, run.to_json()))]
    if not isinstance(run, Mapping):
        raise wrong_type(run, "one run, as a file's path, a dict or a RunSpec")
    return [Document(as_json(dict(run), "the run"))]


def _check_documents(
    documents: Sequence[Document], suite: Suite | None, result: Validation
) -> Iterator[tuple[Document, Problem]]:
    """Yield each problem with its document, and record the valid documents in `result`."""
    arrivals: list[tuple[Document, ArrivalSpec]] = []
    for document in documents:
        try:
            checked = validate_manifest(document.content, suite)
        except InvalidInputError as error:
            yield from ((document, problem) for problem in error.problems)
            continue
        metadata = document.content["metadata"]
        name = metadata.get("name") or metadata["generateName"]
        if isinstance(checked, ArrivalSpec):
            arrivals.append((document, checked))
            continue
        for index, policy in enumerate((checked if isinstance(checked, RunSpec) else checked.spec).policies):
            if message := source_problem(policy.source, policy.image):
                yield (
                    document,
                    Problem(f"spec.policies[{index}].source", f"policy {policy.name or 'custom'}: {message}"),
                )
        result.campaigns[name] = campaign_of(document.content)
        if isinstance(checked, RunSpec):
            result.unplanned.append((name, checked))
            result.summaries.append(
                f"BenchmarkRun {name}: its suite is not here, so its tasks are unchecked (see --suite)"
            )
        else:
            result.plans.append((name, checked))
            result.summaries.append(_summarise_plan(name, checked))
            result.warnings += plan_warnings(checked)
    yield from _check_arrivals(arrivals, dict(result.plans))
    if arrivals:
        result.summaries.append(f"{len(arrivals)} TaskArrival(s)")


def _check_arrivals(
    arrivals: Sequence[tuple[Document, ArrivalSpec]], plans: Mapping[str, RunPlan]
) -> Iterator[tuple[Document, Problem]]:
    seen = set()
    for document, arrival in arrivals:
        if arrival.run in plans and (problem := arrival_problem(arrival, plans[arrival.run])):
            yield document, problem
        if (arrival.run, arrival.task) in seen:
            yield document, Problem("spec.task", f"{arrival.task!r} arrives twice; remove one arrival")
        seen.add((arrival.run, arrival.task))


def _summarise_plan(name: str, plan: RunPlan) -> str:
    machine = plan.machine
    trials = len(plan.trials(arrived=plan.used_tasks))
    bound = "up to " if plan.has_external_arrivals else ""
    size = f"{format_cpu(machine.size.millicores)} CPU and {format_bytes(machine.size.memory_bytes)}"
    return (
        f"BenchmarkRun {name}: {len(plan.used_tasks)} task(s), {bound}{trials}"
        f" trial(s), a {machine.sharing} machine of {size}, suite {compute_suite_digest(plan.suite)[:19]}"
        f"{_summarise_preflight(plan) if wants_preflight(plan.spec) else ''}"
    )


def _summarise_preflight(plan: RunPlan) -> str:
    unprovable = sum(bool(why_unprovable(plan, task)) for task in plan.used_tasks)
    return ", with a preflight" + f" that cannot prove {unprovable} of the tasks" * bool(unprovable)
