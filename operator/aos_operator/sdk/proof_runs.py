"""Builds the BenchmarkRuns that prove a suite.

A task is proven if its reference solution scores 1 and an agent that does nothing (noop) scores less.
A workload is proven if its tasks still score 1 when they are solved in order on one shared machine.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from aos_operator.api import units
from aos_operator.api.names import PROOF_LABEL
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import MAX_WORKLOADS, RunSpec
from aos_operator.api.suite import Selection
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.proofs import IN_ORDER, ordered_workload, release_order
from aos_operator.planning.resolution import selection_problems
from aos_operator.planning.validation import build_plan
from aos_operator.sdk.manifests import Manifest, replace_suite_with_digest, run_manifest, without
from aos_operator.stream.terms import Sharing, Size
from aos_operator.suites.suite import Suite, compute_suite_digest
from aos_operator.suites.support import SuiteSupport

# This keeps a run well below Kubernetes' size limit for an object, even with the longest task ids.
MAX_TASKS_PER_RUN = 2000

_T = TypeVar("_T")


class Purpose(StrEnum):
    REFERENCE = "reference"
    NOOP = "noop"
    STREAM = "stream"


class Stream(NamedTuple):
    name: str
    tasks: tuple[str, ...]  # in order of release
    machine: Size | None


class ProofRun(NamedTuple):
    purpose: Purpose
    spec: RunSpec

    def manifest(self, name: str) -> Manifest:
        return run_manifest({"name": name, "labels": {PROOF_LABEL: self.purpose.value}}, self.spec.to_json())


def template_plan(template: Manifest | None, suite: Suite) -> RunPlan:
    """Plan the template as a run of this suite by the reference agent. It may omit its suite and agent."""
    manifest = template or run_manifest({"name": "proof"}, {})
    if isinstance(spec := manifest.get("spec"), dict):
        spec = without(spec, ["model", "budget", "attempts", "preflight"])
        manifest = manifest | {"spec": spec | {"agent": {"kind": "reference"}}}
    checked = validate_manifest(replace_suite_with_digest(manifest, compute_suite_digest(suite)))
    assert isinstance(checked, RunSpec)
    problems = list(selection_problems(suite, checked.suite.select or Selection()))
    if checked.grading.outputs_from:
        problems.append(Problem("spec.grading.outputsFrom", "would run no agent; remove it"))
    plan = RunPlan(checked, suite)
    if not problems and not (
        plan.selection.tasks or plan.selection.unsupported_tasks or plan.selection.workloads
    ):
        problems.append(Problem("spec.suite.select", "leaves no task; widen it"))
    if problems:
        raise InvalidInputError(problems)
    return plan


def streams_to_prove(plan: RunPlan) -> list[Stream]:
    """Return the suite's workloads. If it has none, return the template's, if they share a machine."""
    if plan.suite.workloads:
        return [
            Stream(it.name, tuple(release.task for release in it.releases), it.machine)
            for it in plan.selection.workloads
        ]
    if plan.machine.sharing is Sharing.QUOTA:
        return []
    return [Stream(it.name, tuple(release_order(plan, it)), None) for it in plan.workloads.values()]


def proof_runs(plan: RunPlan, support: SuiteSupport) -> list[ProofRun]:
    """Build and validate the runs for the tasks that are supported and have a solution."""
    skipped = {it.id for it in support.tasks if not (it.supported and it.has_solution)}
    streams: dict[Size | None, list[Stream]] = defaultdict(list)
    machine_of: dict[str, Size | None] = {}
    for stream in streams_to_prove(plan):
        if tasks := tuple(task for task in stream.tasks if task not in skipped):
            streams[stream.machine].append(stream._replace(tasks=tasks))
            machine_of = dict.fromkeys(tasks, stream.machine) | machine_of
    alone: dict[Size | None, list[str]] = defaultdict(list)
    for task in plan.definitions:
        if task not in skipped:
            alone[machine_of.get(task)].append(task)

    runs = [
        _isolated_run(plan, purpose, batch, machine)
        for purpose in (Purpose.REFERENCE, Purpose.NOOP)
        for machine, ids in alone.items()
        for batch in _batches(ids, MAX_TASKS_PER_RUN)
    ]
    for machine, group in streams.items():
        streams_per_run = MAX_TASKS_PER_RUN // max(len(it.tasks) for it in group)
        runs += [
            _stream_run(plan, it, machine) for it in _batches(group, min(streams_per_run or 1, MAX_WORKLOADS))
        ]
    for run in runs:
        build_plan(run.spec, plan.suite)
    return runs


def _isolated_run(plan: RunPlan, purpose: Purpose, tasks: Sequence[str], machine: Size | None) -> ProofRun:
    spec = _shared_fields(plan, machine) | {
        "agent": {"kind": purpose.value},
        "workloads": [{"name": "alone", "tasks": tasks}],
        "policies": [],
        "isolated": {"timeLimit": plan.spec.isolated.time_limit},
    }
    return ProofRun(purpose, RunSpec.model_validate(spec))


def _stream_run(plan: RunPlan, streams: Sequence[Stream], machine: Size | None) -> ProofRun:
    spec: dict[str, Any] = _shared_fields(plan, machine) | {
        "workloads": [ordered_workload(plan, it.name, it.tasks).to_json() for it in streams],
        "policies": [IN_ORDER.to_json()],
        "isolated": {"enabled": False},
    }
    if plan.machine.sharing is Sharing.QUOTA:
        spec["machine"]["sharing"] = Sharing.CONTAINER
    return ProofRun(Purpose.STREAM, RunSpec.model_validate(spec))


def _shared_fields(plan: RunPlan, machine: Size | None) -> dict[str, Any]:
    spec = plan.spec.to_json()
    # These two fields apply only to a suite's own workloads, and a proof run defines its own.
    spec["suite"].pop("timeScale", None)
    spec["suite"].get("defaults", {}).pop("timeLimit", None)
    if plan.suite.workloads:
        size = machine or plan.machine.size
        own = {"cpu": units.format_cpu(size.millicores), "memory": units.format_bytes(size.memory_bytes)}
        spec["machine"] = own | spec["machine"]
    return spec


def _batches(items: Sequence[_T], size: int) -> Iterator[Sequence[_T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
