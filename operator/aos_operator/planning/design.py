"""Extracts a plan's Design: the facts that scoring and the result card need, stored with the run."""

from typing import Any

from aos_operator.agents.preset import describe_preset
from aos_operator.planning.assignment import policy_prompt
from aos_operator.planning.plan import RunPlan, tier_of
from aos_operator.planning.resolution import glob_matcher
from aos_operator.stream.design import Design, DesignedConversation, DesignedWorkload


def build_design(plan: RunPlan) -> Design:
    """Return the plan's Design. In its `prompts`, the key "" stands for the isolated trials."""
    spec, running = plan.spec, [task for task in plan.used_tasks if task not in plan.left_out]
    settings = [*[""] * spec.isolated.enabled, *plan.policies]
    return Design(
        workloads=tuple(
            DesignedWorkload(it.name, tier_of(it), tuple(tasks), plan.stream_time_limit(it, attempt=1))
            for it in plan.workloads.values()
            if (tasks := plan.remaining_tasks.get(it.name)) is not None
        ),
        policies=tuple(plan.policies.values()),
        isolated=spec.isolated.enabled,
        attempts=spec.attempts,
        seed=spec.seed,
        machine=plan.machine,
        excluded=excluded_tasks(plan),
        agent_preset=describe_preset(plan.agent, spec.model.api if spec.model else None),
        provider_tool_tasks=sum(map(plan.allows_provider_tools, running))
        if spec.model and not plan.is_replay
        else None,
        accepts_open_network=spec.network.require_enforcement is False,
        tags={task: tags for task in running if (tags := plan.tasks[task].tags)},
        conversations={
            task: DesignedConversation(it.conversation, it.requests, it.scored_turns)
            for task in running
            if (it := plan.tasks[task].recording)
        },
        desktop_tasks=tuple(task for task in running if plan.tasks[task].needs_desktop),
        prompts={policy: prompt for policy in settings if (prompt := policy_prompt(plan, policy))},
    )


def spec_as_written(spec: dict[str, Any], design: Design) -> dict[str, Any]:
    """Return a stored run's spec without a `requireEnforcement: false` that its author did not choose.

    Version 0.1.0 put that in every run by default, and it must not pass for consent to an open network.
    """
    if not any(it.use_isolated for it in design.policies):
        spec = without_use_isolated(spec)
    network = dict(spec.get("network", {}))
    if design.accepts_open_network or network.pop("requireEnforcement", None) is not False:
        return spec
    return spec | {"network": network}


def without_use_isolated(spec: dict[str, Any]) -> dict[str, Any]:
    """Return a stored run's spec without version 0.1.0's `useIsolated`, or the policies that had it on."""
    if "policies" not in spec:
        return spec
    policies = map(dict, spec["policies"])
    return spec | {"policies": [it for it in policies if not it.pop("useIsolated", False)]}


def excluded_tasks(plan: RunPlan) -> tuple[str, ...]:
    return tuple(filter(glob_matcher(plan.spec.scoring.exclude), plan.used_tasks))
