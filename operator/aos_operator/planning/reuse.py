"""Validates that a run may reuse an earlier run's work, which it may only if the conditions were the same.

`retryOf` and `isolated.from` reuse whole trials. `grading.outputsFrom` grades stored artifacts again.
"""

import dataclasses
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from aos_operator.api.endpoint import Budget
from aos_operator.api.problems import Problem
from aos_operator.api.run import MUTABLE_FIELDS
from aos_operator.planning.images import grader_user, with_image_configs
from aos_operator.planning.plan import RunPlan
from aos_operator.stream.terms import Setting
from aos_operator.suites.task import Step, Task

_OUTPUTS_FROM = "spec.grading.outputsFrom"
_MAY_DIFFER_IN_REGRADE = (
    "suite",
    "grading",
    "scoring",
    "preflight",
    "retries",
    "retryOf",
    "keepSandbox",
    "pod",
    *MUTABLE_FIELDS,  # These include budget, which a regrade must omit.
)


RETRY_OF, ISOLATED_FROM = "retryOf", "isolated.from"
REUSED_SETTINGS = {RETRY_OF: tuple(Setting), ISOLATED_FROM: (Setting.ISOLATED,)}


def reuse_problems(plan: RunPlan, earlier: RunPlan, field: str) -> Iterator[Problem]:
    """Report why `plan` cannot reuse the trials of `earlier`. `field` is RETRY_OF or ISOLATED_FROM."""
    if field == RETRY_OF and plan.has_external_arrivals:
        yield Problem(f"spec.{field}", "External arrivals cannot be played again; start a new run")
    if field == RETRY_OF and plan.spec.attempts < earlier.spec.attempts:
        yield Problem("spec.attempts", f"must be at least the {earlier.spec.attempts} of the run of {field}")
    ours, theirs = _settings_to_match(plan, field), _settings_to_match(earlier, field)
    for name in ours:
        if ours[name] != theirs[name]:
            yield Problem(f"spec.{name}", f"must be as in the run of {field}")
    shared = sorted(set(plan.used_tasks) & set(earlier.used_tasks))
    if not shared or (field == ISOLATED_FROM and not earlier.spec.isolated.enabled):
        yield Problem(
            f"spec.{field}", "that run has no trial of any of these tasks; name another, or remove it"
        )
    # A user may retry because an image's configuration could not be read, which is then no difference.
    configs = {image: it or plan.image_configs.get(image) for image, it in earlier.image_configs.items()}
    earlier = dataclasses.replace(earlier, image_configs=configs)
    for task in shared:
        now, before = plan.tasks[task], earlier.tasks[task]
        if _users(now) != _users(before):
            yield Problem("spec.suite", f"task {task!r} has another user than in the run of {field}")
        elif (_without_configs(now), plan.egress(task)) != (_without_configs(before), earlier.egress(task)):
            yield Problem("spec.suite", f"task {task!r}, or its network, is not as in the run of {field}")
    # Egress also decides whether provider tools are allowed, but a change of egress was reported above.
    if any(
        plan.allows_provider_tools(task) != earlier.allows_provider_tools(task)
        for task in shared
        if plan.egress(task) == earlier.egress(task) and plan.spec.model and earlier.spec.model
    ):
        message = f"decides whether the provider's tools are allowed, which must be as in the run of {field}"
        yield Problem("spec.model.prices.providerToolCall", message)


def _users(task: Task) -> set[tuple[str | None, str | None]]:
    return {(task.agent_user(step), grader_user(task, step)) for step in task.steps}


def _without_configs(task: Task) -> Task:
    return with_image_configs(task, {})


def _settings_to_match(plan: RunPlan, field: str) -> dict[str, Any]:
    """Return the settings that both runs must share, by field.

    The placement of pods is not among them, so that a user can fix a fault and retry. Nor is the model's URL,
    except in a replay, which measures that server.
    """
    spec = plan.spec
    budget = spec.budget or Budget()
    limits_dollars = any(it and it.usd is not None for it in (budget.per_task, budget.per_trial))
    has_faults = spec.model and spec.model.scripted and spec.model.scripted.faults
    conditions = {
        "agent": spec.agent,
        "model": spec.model
        and (spec.model.name, spec.model.api, spec.model.serving, spec.model.max_lost_percent),
        "model.url": spec.model.url if spec.model and plan.is_replay else None,
        "model.scripted": spec.model and spec.model.scripted,
        "model.prices": spec.model.prices if spec.model and limits_dollars else None,
        "budget.perTask": budget.per_task,
        "budget.perTrial": budget.per_trial,
        "machine": (plan.machine, spec.machine.storage),
        "grading": spec.grading.model_copy(update={"judge": None}),
        "grading.judge": spec.grading.judge and spec.grading.judge.name,
        "network.mode": spec.network.mode,
        "suite.data": spec.suite.data,
        "isolated.timeLimit": spec.isolated.time_limit,
        # The seed affects an isolated trial only through the reference agent's pause, or scripted faults.
        "seed": spec.seed if field == RETRY_OF or spec.agent.pause or has_faults else None,
    }
    streams = {
        "workloads": plan.workloads,
        "policies": plan.policies,
        "suite.select": plan.used_tasks,
        "scoring": spec.scoring,
        "isolated.enabled": spec.isolated.enabled,
    }
    return conditions | (streams if field == RETRY_OF else {})


def regrading_problems(plan: RunPlan, earlier: RunPlan) -> Iterator[Problem]:
    """Report why `plan` cannot grade the artifacts that `earlier` stored."""
    spec, earlier_spec = plan.spec.to_json(), earlier.spec.to_json()
    # The earlier run may have copied its isolated trials. A regrade may not, since it grades them all again.
    earlier_spec["isolated"].pop("from", None)
    for it in (spec, earlier_spec):
        it["network"].pop("requireEnforcement", None)
    for name in sorted({*spec, *earlier_spec} - set(_MAY_DIFFER_IN_REGRADE)):
        if spec.get(name) != earlier_spec.get(name):
            yield Problem(f"spec.{name}", "must be as in the run of grading.outputsFrom")
    if plan.spec.budget:
        yield Problem("spec.budget", "no agent runs with grading.outputsFrom; remove it")
    if plan.workloads != earlier.workloads or set(plan.used_tasks) != set(earlier.used_tasks):
        yield Problem("spec.suite", "must have the tasks and workloads of the run of grading.outputsFrom")
        return
    for task in plan.used_tasks:
        yield from _task_regrading_problems(plan.tasks[task], earlier.tasks[task])


def _task_regrading_problems(task: Task, earlier: Task) -> Iterator[Problem]:
    if [step.instruction for step in task.steps] != [step.instruction for step in earlier.steps]:
        yield Problem(_OUTPUTS_FROM, f"task {task.id!r} now asks for something else; run the agent again")
        return
    if task.needs_trajectory and not earlier.needs_trajectory:
        yield Problem(
            _OUTPUTS_FROM, f"that run stored no trajectory for task {task.id!r}; run the agent again"
        )
    for step, earlier_step in zip(task.steps, earlier.steps, strict=True):
        if not (earlier_step.declares_outputs or earlier.is_graded_separately):
            yield Problem(
                _OUTPUTS_FROM, f"that run stored nothing of task {task.id!r}; it needed grading.artifacts"
            )
            return
        if step.grader.checks and step.grader.checks.probes and not earlier.is_graded_separately:
            yield Problem(
                _OUTPUTS_FROM, f"task {task.id!r} probes a sandbox that is gone; run the agent again"
            )
        stored = _artifact_paths(earlier, earlier_step)
        for path in _artifact_paths(task, step):
            if not any(map(path.is_relative_to, stored)):
                yield Problem(
                    _OUTPUTS_FROM, f"that run did not store {path} of task {task.id!r}; run the agent again"
                )


def _artifact_paths(task: Task, step: Step) -> list[PurePosixPath]:
    return [PurePosixPath(task.environment.workdir or ".") / it.source for it in step.artifacts]
