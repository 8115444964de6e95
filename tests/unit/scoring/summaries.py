"""Builds finished trials for tests. Each task is given as a reward or a whole TaskResult."""

from collections import Counter

from aos_operator.scoring.pairs import build_groups
from aos_operator.scoring.results import compute_result
from aos_operator.scoring.summary import TaskResult, TrialSummary
from aos_operator.stream.design import Design, DesignedWorkload
from aos_operator.stream.policies import PolicyKind, PolicySettings
from aos_operator.stream.terms import Outcome, Setting

NEVER_STARTED = TaskResult(0.0, Outcome.NEVER_STARTED, started=False, reported=None)
LOST = TaskResult(None, Outcome.INFRASTRUCTURE_ERROR)


def _result(value):
    return value if isinstance(value, TaskResult) else TaskResult(value)


def alone(attempt=1, **rewards):
    return [TrialSummary(Setting.ISOLATED, attempt, "", "", {it: _result(rewards[it])}) for it in rewards]


def stream(workload, attempt=1, waiting=(), **rewards):
    tasks = {task: _result(value) for task, value in rewards.items()}
    return [TrialSummary(Setting.STREAM, attempt, workload, "p", tasks, waiting_seconds=Counter(waiting))]


def group(trials, policies=("p",), attempts=1, excluded=(), **workloads):
    design = Design(
        tuple(DesignedWorkload(name, "tier", tuple(tasks)) for name, tasks in workloads.items()),
        tuple(PolicySettings(it, PolicyKind.SEQUENTIAL) for it in policies),
        attempts=attempts,
        excluded=excluded,
    )
    (only,) = build_groups(design, trials)
    return only


def row(trials, seed=None, **design):
    return compute_result(group(trials, **design), seed)
