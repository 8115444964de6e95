"""Takes a run up: gets its suite, checks its plan, and pins both in the store."""

from typing import NamedTuple

from msgspec.structs import replace

from aos_operator import __version__
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.controller.kube.objects import Object, uid_of
from aos_operator.controller.run.earlier_runs import EarlierRuns, find_earlier
from aos_operator.controller.services import Services
from aos_operator.controller.suite_intake import obtain_suite
from aos_operator.planning.design import design_of
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.reuse import ISOLATED_FROM, regrading_problems, reuse_problems
from aos_operator.planning.task_validation import gpu_problems
from aos_operator.planning.validation import checked_plan
from aos_operator.store.interface import Store
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import RUN_FORMAT, StoredRun, load_run, save_run
from aos_operator.store.suites import load_suite


class OpenedRun(NamedTuple):
    plan: RunPlan
    stored: StoredRun
    earlier: EarlierRuns


async def open_run(services: Services, run: Object) -> OpenedRun:
    """Once the suite is pinned, neither an upgrade nor a new commit can change the run's tasks."""
    store, settings, spec = services.store, services.settings, parse_spec(RunSpec, run["spec"])
    pinned = await load_run(store, RunKeys.of(run))
    regrades, reused = earlier = await find_earlier(services, run, spec, pinned)
    if pinned:
        return OpenedRun(RunPlan(spec, await load_suite(store, pinned.suite_digest)), pinned, earlier)

    suite, digest, commit = await obtain_suite(services, spec.suite)
    plan = checked_plan(spec, suite)
    problems = list(gpu_problems(plan, settings.gpus_per_pod, settings.gpu_type))
    problems += _too_many_sandboxes(plan, settings.max_sandboxes)
    if regrades:
        problems += regrading_problems(plan, await _plan_of(store, regrades))
    for field, source in reused:
        problems += reuse_problems(plan, await _plan_of(store, source), field)
    if problems:
        raise InvalidInputError(problems)
    design = design_of(plan)
    if regrades:
        budget, before = regrades.resource["spec"].get("budget", {}), regrades.design
        design = replace(
            design,
            earlier_budget=budget.get("perTrial", before.earlier_budget),
            earlier_task_budget=budget.get("perTask", before.earlier_task_budget),
        )
    source_uid = next((uid_of(it.resource) for field, it in reused if field == ISOLATED_FROM), "")
    pinned = StoredRun(RUN_FORMAT, __version__, digest, run, design, commit, source_uid)
    await save_run(store, RunKeys.of(run), pinned)
    return OpenedRun(plan, pinned, earlier)


async def _plan_of(store: Store, run: StoredRun) -> RunPlan:
    return RunPlan(parse_spec(RunSpec, run.resource["spec"]), await load_suite(store, run.suite_digest))


def _too_many_sandboxes(plan: RunPlan, cap: int) -> list[Problem]:
    if (most := max(map(plan.most_sandboxes, plan.trials("run")))) <= cap:
        return []
    message = (
        f"{most} tasks fit it at once, and the chart's maxSandboxes is {cap}; lower one or raise the other"
    )
    return [Problem("spec.machine", message)]
