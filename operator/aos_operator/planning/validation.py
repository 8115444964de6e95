"""Validates a run against its suite and builds its plan.

These are the rules that the API server cannot enforce, because they need the suite or the resolved
defaults. The rules on single tasks are in task_validation.py, and those on the agent in agent_validation.py.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from ipaddress import ip_network
from urllib.parse import urlsplit

from aos_operator.api.endpoint import Budget
from aos_operator.api.problems import MAX_PROBLEMS_SHOWN, InvalidInputError, Problem, did_you_mean
from aos_operator.api.run import MAX_ATTEMPTS, MAX_RESULTS, MAX_WORKLOADS, RunSpec
from aos_operator.api.suite import Selection
from aos_operator.api.workload import MAX_WORKLOAD_TASKS
from aos_operator.planning.agent_validation import agent_problems
from aos_operator.planning.budgets import budget_problems
from aos_operator.planning.custom_policies import params_problems
from aos_operator.planning.egress import served_models
from aos_operator.planning.images import ImageConfigs
from aos_operator.planning.machine_validation import (
    container_count_problems,
    image_problems,
    machine_problems,
    task_size_problems,
)
from aos_operator.planning.plan import RunPlan, policy_settings, tier_of
from aos_operator.planning.replay import replay_problems, suite_kind_problems
from aos_operator.planning.resolution import glob_matcher, selection_problems, unmatched_glob_problems
from aos_operator.planning.services import service_problems
from aos_operator.planning.shared_paths import shared_path_problems
from aos_operator.planning.task_validation import task_problems, task_warnings, unsupported_task_problems
from aos_operator.stream.terms import Sharing
from aos_operator.suites.suite import Suite

# Each trial and each arrival is an object in etcd until the run is deleted.
MAX_TRIALS = 20_000
MAX_ARRIVALS = 100_000

_SANDBOX_VALIDATORS = (
    task_problems,
    task_size_problems,
    image_problems,
    container_count_problems,
    service_problems,
    shared_path_problems,
)


def build_plan(
    spec: RunSpec,
    suite: Suite,
    image_configs: ImageConfigs | None = None,
    *,
    allow_late_arrivals: bool = False,
) -> RunPlan:
    """Return the run's plan, or raise InvalidInputError."""
    plan = RunPlan(spec, suite, image_configs or {})
    # Validate in rounds: later rounds look tasks up by id, which is safe only if the earlier ones passed.
    for validators in (
        (suite_kind_problems,),
        (_selection_problems, unsupported_task_problems),
        (
            _duplicate_name_problems,
            _params_problems,
            _workload_task_problems,
            _suite_workload_problems,
            *([] if plan.is_replay else [machine_problems]),
        ),
        (
            *([replay_problems] if plan.is_replay else _SANDBOX_VALIDATORS),
            _count_problems,
            _scoring_problems,
            _address_problems,
            _budget_problems,
            agent_problems,
        ),
        () if allow_late_arrivals else (_time_limit_problems,),
    ):
        if problems := [problem for validator in validators for problem in validator(plan)]:
            raise InvalidInputError(problems)
    return plan


def plan_warnings(plan: RunPlan) -> Iterator[str]:
    """Yield what is allowed, but would make the agent look worse than it is or differs from the suite's
    intent."""
    yield from task_warnings(plan)
    if plan.spec.keep_sandbox and plan.policies and plan.machine.sharing is Sharing.QUOTA:
        yield "keepSandbox keeps no pod of a Quota stream, since that would hold its machine"
    yield from (message for _, message in _late_arrivals(plan))


def _late_arrivals(plan: RunPlan) -> Iterator[tuple[int, str]]:
    """Yield the index of each workload that releases tasks at or after its time limit, with a message."""
    for index, workload in enumerate(plan.workloads.values() if plan.policies else ()):
        late, latest, limit = 0, 0.0, 0.0
        for attempt in range(1, plan.spec.attempts + 1):
            limit = plan.stream_time_limit(workload, attempt)
            late_times = [release.due for release in plan.schedule(workload, attempt) if release.due >= limit]
            late, latest = late + len(late_times), max([latest, *late_times])
        if late:
            yield (
                index,
                (
                    f"workload {workload.name}: {late} arrival(s) are due at or after its time limit of"
                    f" {limit:g}s, the last at {latest:.0f}s, and would score 0 as NeverStarted"
                ),
            )


def _time_limit_problems(plan: RunPlan) -> Iterator[Problem]:
    """Reject late arrivals, unless the suite defines the limit or the run repeats an earlier run's trials."""
    spec = plan.spec
    is_overridden = bool(spec.suite.overrides and spec.suite.overrides.time_limit)
    if spec.retry_of or spec.grading.outputs_from or (plan.suite_workloads and not is_overridden):
        return
    for index, message in _late_arrivals(plan):
        field = "suite.overrides.timeLimit" if plan.suite_workloads else f"workloads[{index}].timeLimit"
        yield Problem(f"spec.{field}", f"{message}; raise or remove the limit, or shorten the gaps")


def _duplicates(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _selection_problems(plan: RunPlan) -> Iterator[Problem]:
    return selection_problems(plan.suite, plan.spec.suite.select or Selection())


def _params_problems(plan: RunPlan) -> Iterator[Problem]:
    return params_problems(plan.spec.policies)


def _budget_problems(plan: RunPlan) -> Iterator[Problem]:
    return budget_problems(plan, plan.spec.budget or Budget())


def _suite_workload_problems(plan: RunPlan) -> Iterator[Problem]:
    suite, machine = plan.spec.suite, plan.spec.machine
    time_limit = suite.overrides and suite.overrides.time_limit
    for field, value in (("timeScale", suite.time_scale), ("overrides.timeLimit", time_limit)):
        if value and not plan.suite_workloads:
            yield Problem(f"spec.suite.{field}", "is for a suite's own workloads, and none is run; remove it")
    if len(plan.suite_workloads) > MAX_WORKLOADS:
        yield Problem("spec.suite.select.workloads", f"a run takes at most {MAX_WORKLOADS}; select fewer")
    sizes = {workload.machine for workload in plan.selection.workloads if workload.machine}
    if len(sizes) > 1 and not (machine.cpu and machine.memory):
        message = "the suite's workloads ask for different machines; give cpu and memory, or select fewer"
        yield Problem("spec.machine", message)


def _duplicate_name_problems(plan: RunPlan) -> Iterator[Problem]:
    for name in _duplicates(workload.name for workload in plan.spec.workloads or []):
        yield Problem("spec.workloads", f"more than one is called {name!r}; give each its own name")
    for name in _duplicates(policy_settings(policy).name for policy in plan.spec.policies):
        yield Problem("spec.policies", f"more than one is called {name!r}; remove one, or give each a name")


def _workload_task_problems(plan: RunPlan) -> Iterator[Problem]:
    suggestions_left = MAX_PROBLEMS_SHOWN  # suggestions are slow, and no more than this are shown
    for index, workload in enumerate(plan.spec.workloads or []):
        field = f"spec.workloads[{index}]." + ("arrivals.schedule" if workload.arrivals.schedule else "tasks")
        ids = plan.task_ids(workload)
        for task in dict.fromkeys([*ids, *(workload.tasks or [])]):
            if task not in plan.tasks:
                fix = did_you_mean(task, plan.tasks) if suggestions_left > 0 else ""
                suggestions_left -= 1
                yield Problem(field, f"the suite has no task {task!r}{fix}", "UnknownTask")
        for task in _duplicates(ids):
            yield Problem(field, f"{task!r} is listed more than once; use attempts to repeat a task")
        if workload.tasks and (mismatched := sorted(set(workload.tasks) ^ set(ids))):
            yield Problem(field, f"{mismatched[0]!r} is in only one of tasks and schedule; leave tasks out")


def _count_problems(plan: RunPlan) -> Iterator[Problem]:
    for workload in plan.workloads.values() if plan.policies else ():
        if (count := len(plan.task_ids(workload))) > MAX_WORKLOAD_TASKS:
            message = f"workload {workload.name} has {count} tasks and the limit is {MAX_WORKLOAD_TASKS}"
            yield Problem("spec.suite.select", f"{message}; select fewer")
    for what, per_attempt, limit in _counts_per_attempt(plan):
        if (count := per_attempt * plan.spec.attempts) > limit:
            fewer = f"lower attempts to {most}, or " if (most := most_attempts(plan)) else ""
            yield Problem(
                "spec", f"the run has {count} {what} and the limit is {limit}; {fewer}split it into several"
            )


def most_attempts(plan: RunPlan) -> int:
    """Return the most attempts that keep the run within its limits."""
    return min(MAX_ATTEMPTS, *(limit // max(1, count) for _, count, limit in _counts_per_attempt(plan)))


def _counts_per_attempt(plan: RunPlan) -> Iterator[tuple[str, int, int]]:
    """Yield what is limited, how many of it one attempt has, and the limit for the whole run."""
    isolated = len(plan.isolated_tasks) if plan.spec.isolated.enabled else 0
    in_streams = sum(len(plan.task_ids(it)) for it in plan.workloads.values()) * len(plan.policies)
    yield "trials", isolated + len(plan.workloads) * len(plan.policies), MAX_TRIALS
    yield "task arrivals", isolated + in_streams, MAX_ARRIVALS


def _address_problems(plan: RunPlan) -> Iterator[Problem]:
    for index, destination in enumerate(plan.spec.network.allow):
        try:
            ip_network(destination.cidr or "::/0", strict=False)
        except ValueError:
            yield Problem(f"spec.network.allow[{index}].cidr", "must be a range such as 10.1.0.0/16")
    for field, model in served_models(plan.spec).items():
        try:
            _ = urlsplit(model.url).port
        except ValueError:
            yield Problem(field, "its host or port cannot be read; write http://HOST:PORT/PATH")


def _scoring_problems(plan: RunPlan) -> Iterator[Problem]:
    for name in sorted(plan.policies.keys() & {"isolated", "individual"}):
        yield Problem("spec.policies", f"results use the name {name!r} for tasks run alone; choose another")
    globs, tiers = plan.spec.scoring.exclude, set(map(tier_of, plan.workloads.values()))
    yield from unmatched_glob_problems("spec.scoring.exclude", globs, set(plan.used_tasks), "task of the run")
    is_excluded = glob_matcher(globs)
    scored = {tier_of(it) for it in plan.workloads.values() if not all(map(is_excluded, plan.task_ids(it)))}
    for tier in sorted(tiers - scored)[:1]:
        yield Problem("spec.scoring.exclude", f"leaves no task to score in tier {tier}; narrow it")
    if (rows := len(tiers) * len(plan.policies)) > MAX_RESULTS:
        message = f"tiers times policies is {rows} and the limit is {MAX_RESULTS}; let workloads share a tier"
        yield Problem("spec.workloads", message)
