"""Selects a run's trials and tasks by the options that `logs` and `transcript` share."""

from collections.abc import Collection
from typing import NamedTuple

from aos_operator.api.problems import InvalidInputError, Problem, did_you_mean
from aos_operator.stream.design import Design
from aos_operator.stream.terms import Setting


class TrialFilter(NamedTuple):
    """None matches everything."""

    task: str | None = None
    policy: str | None = None  # or "isolated"
    workload: str | None = None
    attempt: int | None = None

    def matches(self, workload: str, tasks: Collection[str], policy: str, attempt: int) -> bool:
        return (
            self.workload in (None, workload)
            and self.policy in (None, policy)
            and self.attempt in (None, attempt)
            and (self.task is None or self.task in tasks)
        )

    def check(self, run: str, design: Design, left_out: Collection[str]) -> None:
        """Raises InvalidInputError if it names something that the run does not have."""
        tasks = dict.fromkeys(it for workload in design.workloads for it in workload.tasks)
        if self.task is not None and tasks and self.task not in tasks and self.task not in left_out:
            hint = did_you_mean(self.task, tasks) or f"; its first is {next(iter(tasks))!r}"
            raise InvalidInputError([Problem("--task", f"run {run} has no task {self.task!r}{hint}")])
        policies = [*(it.name for it in design.policies), *[Setting.ISOLATED.value] * design.isolated]
        for option, given, known in (
            ("--policy", self.policy, policies),
            ("--workload", self.workload, [it.name for it in design.workloads]),
        ):
            if given and design.workloads and given not in known:
                hint = did_you_mean(given, known) or f"; it has {', '.join(known)}"
                raise InvalidInputError([Problem(option, f"the run has no {given!r}{hint}")])
        if self.attempt and design.workloads and self.attempt > design.attempts:
            message = f"the run has no attempt {self.attempt}; it has {design.attempts:,}"
            raise InvalidInputError([Problem("--attempt", message)])
