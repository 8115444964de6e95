"""The rules on a replay: what it needs of its suite, and which settings would do nothing in it."""

import json
from collections.abc import Iterator

from aos_operator.api.model import Model
from aos_operator.api.problems import Problem
from aos_operator.api.run import RunSpec
from aos_operator.api.units import parse_duration
from aos_operator.api.workload import ArrivalProcess
from aos_operator.planning.custom_policies import MAX_PARAMS_BYTES
from aos_operator.planning.plan import RunPlan
from aos_operator.stream.policies import PolicyKind
from aos_operator.suites.mlperf.requests import OWN_FIELDS

_FIELD = "spec.agent.replay"
_POLICIES = (PolicyKind.SEQUENTIAL, PolicyKind.FIXED, PolicyKind.UNBOUNDED)
_TOKEN_CAPS = ("max_tokens", "max_completion_tokens")


def suite_kind_problems(plan: RunPlan) -> Iterator[Problem]:
    """Only a replay can use recorded conversations, and it can use nothing else."""
    if plan.is_replay and not all(it.recording for it in plan.suite.tasks):
        message = "replay needs recorded conversations; pass --suite FILE.jsonl, or use another agent"
        yield Problem("spec.agent.kind", message)
    elif not plan.is_replay and any(it.recording for it in plan.suite.tasks):
        yield Problem("spec.agent.kind", "the suite holds recorded conversations; set it to replay")


def replay_problems(plan: RunPlan) -> Iterator[Problem]:
    yield from _unused_field_problems(plan.spec)
    yield from _parameter_problems(plan)
    yield from _load_problems(plan)
    yield from _recording_problems(plan)


def _unused_field_problems(spec: RunSpec) -> Iterator[Problem]:
    """Report the fields that need a sandbox, an agent's program or a grader."""
    parts: list[tuple[str, Model, tuple[str, ...]]] = [
        ("spec", spec, ("grading", "network", "keep_sandbox", "preflight")),
        ("spec.agent", spec.agent, ("image", "version", "setup", "env")),
        ("spec.machine", spec.machine, ("storage", "sharing", "image", "memory_overrun", "prewarmed_pods")),
        ("spec.suite", spec.suite, ("defaults", "overrides", "built", "data")),
    ]
    parts += [("spec.model", spec.model, ("max_lost_percent",))] if spec.model else []
    for path, part, names in parts:
        for name in names:
            field = type(part).model_fields[name]
            if getattr(part, name) not in (field.default, False):
                message = "does nothing in a replay, which has no sandbox and counts the server's errors"
                yield Problem(f"{path}.{field.alias}", f"{message}; remove it")


def _parameter_problems(plan: RunPlan) -> Iterator[Problem]:
    parameters = plan.replay.parameters or {}
    for name in parameters:
        if name in (*OWN_FIELDS, *_TOKEN_CAPS):
            fix = "set maxTokens instead" if name in _TOKEN_CAPS else "remove it"
            yield Problem(f"{_FIELD}.parameters.{name}", f"is set by the replay itself; {fix}")
    if len(json.dumps(parameters)) > MAX_PARAMS_BYTES:
        yield Problem(f"{_FIELD}.parameters", f"is over {MAX_PARAMS_BYTES // 1024} KiB as JSON; shorten it")


def _load_problems(plan: RunPlan) -> Iterator[Problem]:
    """A figure belongs to one concurrency, so every slot must be in use from the start."""
    for index, policy in enumerate(plan.spec.policies):
        if policy.kind not in _POLICIES:
            message = f"a replay keeps a set number of conversations going; use {', '.join(_POLICIES)}"
            yield Problem(f"spec.policies[{index}].kind", message)
    for index, workload in enumerate(plan.spec.workloads or ()):
        field = f"spec.workloads[{index}]"
        if workload.arrivals.process is not ArrivalProcess.BURST:
            yield Problem(
                f"{field}.arrivals", "a replay's conversations all wait at 0; write {process: Burst}"
            )
        if workload.tasks and plan.replay.conversations:
            yield Problem(
                f"{field}.tasks", f"cannot be combined with {_FIELD}.conversations; use suite.select"
            )
    slots = max((it.slots or 1 for it in plan.policies.values()), default=0)
    if slots > (fewest := min(len(plan.task_ids(it)) for it in plan.workloads.values())):
        message = f"{fewest} conversation(s) cannot fill {slots} slots; set it to {4 * slots}, or use fewer"
        yield Problem(f"{_FIELD}.conversations", message)


def _recording_problems(plan: RunPlan) -> Iterator[Problem]:
    recordings = {task: it for task in plan.isolated_tasks if (it := plan.tasks[task].recording)}
    if plan.replay.salt and (bare := [task for task, it in recordings.items() if not it.has_system_prompt]):
        message = f"conversation {bare[0]!r} has no system prompt to salt; give it one, or set this to false"
        yield Problem(f"{_FIELD}.salt", message)
    limit = parse_duration(plan.spec.isolated.time_limit)
    task, longest = max(recordings.items(), key=lambda it: it[1].delay_seconds)
    if plan.spec.isolated.enabled and plan.replay.tool_delays and longest.delay_seconds >= limit:
        message = f"the delays of conversation {task!r} alone come to {longest.delay_seconds:.0f}s; raise it"
        yield Problem("spec.isolated.timeLimit", message)
