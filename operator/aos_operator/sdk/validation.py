"""What `aosctl validate` finds in a file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import typer

from aos_operator.api.problems import MAX_PROBLEMS_SHOWN, InvalidInputError, Problem
from aos_operator.api.run import RunSpec
from aos_operator.api.trial import ArrivalSpec
from aos_operator.api.units import format_bytes, format_cpu
from aos_operator.api.yaml_text import Document, parse_documents
from aos_operator.cli.options import Exit
from aos_operator.planning.manifests import arrival_problem, is_other_resource, validate_manifest
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.validation import plan_warnings
from aos_operator.sdk.manifests import Manifest, with_digest
from aos_operator.suites.suite import Suite, compute_suite_digest

SIZE_LIMIT = 16 * 2**20


def read_documents(path: Path) -> list[Document]:
    try:
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise InvalidInputError([Problem("", f"cannot be read: {error.strerror}")]) from error
    if len(data) > SIZE_LIMIT:
        raise InvalidInputError([Problem("", f"is larger than {SIZE_LIMIT // 2**20} MiB; split it")])
    return parse_documents(data)


@dataclass
class Findings:
    file: str
    summaries: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)  # all in the file, as they were checked
    plans: list[tuple[str, RunPlan]] = field(default_factory=list)
    unplanned: list[str] = field(default_factory=list)  # runs whose suite is not here

    def complaints(self) -> Iterator[str]:
        yield from (f"{self.file}: warning: {warning}" for warning in self.warnings)
        yield from self.errors[:MAX_PROBLEMS_SHOWN]
        if len(self.errors) > MAX_PROBLEMS_SHOWN:
            yield f"{self.file}: and {len(self.errors) - MAX_PROBLEMS_SHOWN} more"

    def refuse(self, document: Document, problem: Problem) -> None:
        self.errors.append(f"{self.file}:{document.line_of(problem.field)}: {problem}")


def valid_or_exit(path: Path, suite: Suite | None) -> Findings:
    """Prints what `aosctl validate` would, and exits if the file is invalid."""
    findings = validate_file(path, suite)
    for line in findings.complaints():
        typer.echo(line, err=True)
    if findings.errors:
        raise typer.Exit(Exit.INVALID)
    return findings


def validate_file(path: Path, suite: Suite | None = None) -> Findings:
    """`suite` takes the place of each run's own."""
    findings = Findings(str(path))
    try:
        documents = read_documents(path)
    except InvalidInputError as error:
        findings.errors += [f"{path}: {line}" for line in error.lines]
        return findings
    if suite:
        digest = compute_suite_digest(suite)
        documents = [Document(with_digest(it.content, digest), it.lines) for it in documents]
    findings.manifests = [document.content for document in documents]
    documents = [document for document in documents if not is_other_resource(document.content)]
    if not documents:
        findings.errors.append(f"{path}: holds no BenchmarkRun and no TaskArrival")

    arrivals: list[tuple[Document, ArrivalSpec]] = []
    for document in documents:
        try:
            checked = validate_manifest(document.content, suite)
        except InvalidInputError as error:
            for problem in error.problems:
                findings.refuse(document, problem)
            continue
        if isinstance(checked, ArrivalSpec):
            arrivals.append((document, checked))
            continue
        metadata = document.content["metadata"]
        name = metadata.get("name") or metadata["generateName"]
        if isinstance(checked, RunSpec):
            findings.unplanned.append(name)
            findings.summaries.append(
                f"BenchmarkRun {name}: its suite is not here, so its tasks are unchecked (see --suite)"
            )
            continue
        findings.plans.append((name, checked))
        findings.summaries.append(_describe(name, checked))
        findings.warnings += plan_warnings(checked)
    _check_arrivals(findings, arrivals, dict(findings.plans))
    return findings


def _check_arrivals(
    findings: Findings, arrivals: list[tuple[Document, ArrivalSpec]], plans: dict[str, RunPlan]
) -> None:
    seen = set()
    for document, arrival in arrivals:
        if arrival.run in plans and (problem := arrival_problem(arrival, plans[arrival.run])):
            findings.refuse(document, problem)
        if (arrival.run, arrival.task) in seen:
            findings.refuse(
                document, Problem("spec.task", f"{arrival.task!r} arrives twice; remove one arrival")
            )
        seen.add((arrival.run, arrival.task))
    if arrivals:
        findings.summaries.append(f"{len(arrivals)} TaskArrival(s)")


def _describe(name: str, plan: RunPlan) -> str:
    machine = plan.machine
    trials = len(plan.trials("run", arrived=plan.used_tasks))
    size = f"{format_cpu(machine.size.millicores)} CPU and {format_bytes(machine.size.memory_bytes)}"
    return (
        f"BenchmarkRun {name}: {len(plan.used_tasks)} task(s), {'up to ' if plan.is_external else ''}{trials}"
        f" trial(s), a {machine.sharing} machine of {size}, suite {compute_suite_digest(plan.suite)[:19]}"
    )
