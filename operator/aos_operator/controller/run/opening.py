"""Takes a run up: gets its suite, checks its plan, and pins both in the store."""

from typing import NamedTuple

from msgspec.structs import replace

from aos_operator import __version__
from aos_operator.api.grading import EarlierRun
from aos_operator.api.parsing import parse_spec
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import RunSpec
from aos_operator.api.run_status import Phase
from aos_operator.controller.kube.objects import Object, key_of, uid_of
from aos_operator.controller.services import Services
from aos_operator.controller.suite_intake import obtain_suite
from aos_operator.planning.checks import checked_plan
from aos_operator.planning.design import design_of
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.regrading import regrading_problems
from aos_operator.planning.task_checks import gpu_problems
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import RUN_FORMAT, StoredRun, load_run, save_run
from aos_operator.store.suites import load_suite


class OpenedRun(NamedTuple):
    plan: RunPlan
    stored: StoredRun
    regrades: StoredRun | None


async def open_run(services: Services, run: Object) -> OpenedRun:
    """Once the suite is pinned, neither an upgrade nor a new commit can change the run's tasks."""
    store, settings, spec = services.store, services.settings, parse_spec(RunSpec, run["spec"])
    source = spec.grading.outputs_from
    regrades = await _finished_run(services, key_of(run).namespace, source) if source else None
    if pinned := await load_run(store, keys_of(run)):
        plan = RunPlan(spec, await load_suite(store, pinned.suite_digest))
        return OpenedRun(plan, pinned, regrades)

    suite, digest, commit = await obtain_suite(services, spec.suite)
    plan = checked_plan(spec, suite)
    problems = list(gpu_problems(plan, settings.gpus_per_pod, settings.gpu_type))
    if regrades:
        earlier_spec = parse_spec(RunSpec, regrades.resource["spec"])
        problems += regrading_problems(
            plan, RunPlan(earlier_spec, await load_suite(store, regrades.suite_digest))
        )
    if problems:
        raise InvalidInputError(problems)
    design = design_of(plan)
    if regrades:
        budget = regrades.resource["spec"].get("budget", {}).get("perTrial", regrades.design.earlier_budget)
        design = replace(design, earlier_budget=budget)
    pinned = StoredRun(RUN_FORMAT, __version__, digest, run, design, commit)
    await save_run(store, keys_of(run), pinned)
    return OpenedRun(plan, pinned, regrades)


def keys_of(run: Object) -> RunKeys:
    return RunKeys(*key_of(run), uid_of(run))


async def _finished_run(services: Services, namespace: str, source: EarlierRun) -> StoredRun:
    stored = await load_run(services.store, RunKeys(namespace, source.name, source.uid))
    if stored is None or stored.resource.get("status", {}).get("phase") != Phase.SUCCEEDED:
        message = f"the store has no run {source.name} of that uid in this namespace that has succeeded"
        raise InvalidInputError([Problem("spec.grading.outputsFrom", message)])
    return stored
