"""Prepares a run before its first trial: gets its suite, validates its plan, and pins both in the store."""

import asyncio
import dataclasses
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator import __version__
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.api.suite import SuiteSource
from aos_operator.controller.git.fetch import fetch_suite
from aos_operator.controller.kube.objects import Object, uid_of
from aos_operator.controller.kube.work_queue import release_worker
from aos_operator.controller.run.earlier_images import keep_earlier_images
from aos_operator.controller.run.earlier_runs import EarlierRuns, find_earlier
from aos_operator.controller.run.image_configs import find_images
from aos_operator.controller.services import Services
from aos_operator.planning.design import build_design, excluded_tasks, spec_as_written, without_use_isolated
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.proofs import wants_preflight
from aos_operator.planning.reuse import ISOLATED_FROM, RETRY_OF, regrading_problems, reuse_problems
from aos_operator.planning.task_validation import gpu_problems
from aos_operator.planning.validation import build_plan
from aos_operator.store import layout
from aos_operator.store.interface import Store
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import RUN_FORMAT, StoredRun, load_run, save_run
from aos_operator.store.suites import blob_sizes, claim_suite, load_suite, save_suite
from aos_operator.stream.proof import PreflightRecord
from aos_operator.suites.sources import read_inline_or_builtin
from aos_operator.suites.suite import Suite


class ObtainedSuite(NamedTuple):
    suite: Suite
    digest: str
    commit: str | None


async def obtain_suite(services: Services, source: SuiteSource) -> ObtainedSuite:
    """Gets the run's suite into the store, which can take minutes for git.

    Raises InvalidInputError for a problem that the user must fix.
    """
    store = services.store
    if source.git is not None:
        async with release_worker():
            digest, commit = await fetch_suite(store, source.git, services.settings.git)
        return ObtainedSuite(await load_suite(store, digest), digest, commit)
    if source.digest is not None:
        return ObtainedSuite(await load_pushed_suite(store, source.digest), source.digest, None)
    suite, contents = await asyncio.to_thread(read_inline_or_builtin, source)
    return ObtainedSuite(suite, await save_suite(store, suite, contents), None)


async def load_pushed_suite(store: Store, digest: str) -> Suite:
    """Checks that a pushed suite is complete, and protects it from pruning until the run is stored."""
    async with store.suite_guard.claiming([layout.suite(digest)]):
        if not await store.has(layout.suite(digest)):
            raise _not_found(f"{digest} is not in this cluster's store; upload it: aosctl suite push DIR")
        suite = await load_suite(store, digest)
    if missing := await claim_suite(store, digest, blob_sizes(suite)):
        raise _not_found(
            f"{len(missing):,} file(s) of {digest} are missing from this cluster's store, or damaged;"
            " push the suite again (aosctl suite push DIR), then create the run again"
        )
    return suite


def _not_found(message: str) -> InvalidInputError:
    return InvalidInputError([Problem("spec.suite.digest", message, "SuiteNotFound")])


class PreparedRun(NamedTuple):
    plan: RunPlan
    stored: StoredRun
    earlier: EarlierRuns


async def prepare_run(services: Services, run: Object) -> PreparedRun:
    """Validates and stores a new run, or reloads a stored one.

    Once its suite and its images are pinned, neither an upgrade nor a new commit can change
    the run's tasks.
    """
    store, settings = services.store, services.settings
    pinned = await load_run(store, RunKeys.of(run))
    # The API server drops the field from a run that began before the upgrade, which would change its policy.
    if pinned and any(it.use_isolated for it in pinned.design.policies):
        raise InvalidInputError([Problem("spec.policies", "useIsolated no longer exists; start a new run")])
    spec = parse_spec(RunSpec, spec_as_written(run["spec"], pinned.design) if pinned else run["spec"])
    regrades, reused = earlier = await find_earlier(services, run, spec, pinned)
    if pinned:
        suite = await load_suite(store, pinned.suite_digest)
        return PreparedRun(RunPlan(spec, suite, pinned.image_configs, pinned.left_out), pinned, earlier)

    suite, digest, commit = await obtain_suite(services, spec.suite)
    found = await find_images(store, settings, RunPlan(spec, suite).all_images)
    (image_configs, pins), changed_images = await keep_earlier_images(store, found, reused)
    plan = build_plan(spec, suite, image_configs)
    problems = list(gpu_problems(plan, settings.gpus_per_pod, settings.gpu_type))
    problems += _too_many_sandboxes(plan, settings.max_sandboxes)
    if regrades:
        problems += regrading_problems(plan, await _plan_of(store, regrades))
    for field, source in reused:
        problems += reuse_problems(plan, await _plan_of(store, source), field)
    if problems := problems + changed_images:
        raise InvalidInputError(problems)
    if preflight := _initial_preflight(plan, earlier):
        plan = dataclasses.replace(plan, left_out=preflight.left_out_ids)
    design = build_design(plan)
    if regrades:
        budget, before = regrades.resource["spec"].get("budget", {}), regrades.design
        design = replace(
            design,
            earlier_budget=budget.get("perTrial", before.earlier_budget),
            earlier_task_budget=budget.get("perTask", before.earlier_task_budget),
        )
    source_uid = next((uid_of(it.resource) for field, it in reused if field == ISOLATED_FROM), "")
    pinned = StoredRun(
        RUN_FORMAT, __version__, digest, run, design, commit, source_uid, image_configs, preflight, pins
    )
    await save_run(store, RunKeys.of(run), pinned)
    return PreparedRun(plan, pinned, earlier)


def _initial_preflight(plan: RunPlan, earlier: EarlierRuns) -> PreflightRecord | None:
    """A retry or a regrade takes the earlier run's findings, since it copies that run's streams."""
    for source in (earlier.regraded, *(run for field, run in earlier.reused if field == RETRY_OF)):
        if source and not source.awaits_preflight:
            return source.preflight and replace(source.preflight, trials_run=0, judge_usd=0.0)
    tasks = len(plan.used_tasks) - len(excluded_tasks(plan))
    return PreflightRecord(tasks) if wants_preflight(plan.spec) else None


async def _plan_of(store: Store, run: StoredRun) -> RunPlan:
    spec = parse_spec(RunSpec, without_use_isolated(run.resource["spec"]))
    return RunPlan(spec, await load_suite(store, run.suite_digest), run.image_configs)


def _too_many_sandboxes(plan: RunPlan, cap: int) -> list[Problem]:
    if (needed := max(map(plan.sizes.max_active_sandboxes, plan.trials()))) <= cap:
        return []
    message = (
        f"{needed} tasks fit it at once, and the chart's maxSandboxes is {cap}; lower one or raise the other"
    )
    return [Problem("spec.machine", message)]
