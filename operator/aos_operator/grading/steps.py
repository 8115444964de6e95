"""A task's grade, from those of its steps."""

from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from aos_operator.grading.verdict import Verdict
from aos_operator.stream.events import Graded, StepResult
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Grade
from aos_operator.suites.task import Step, StepRule, Task


def allows_next_step(step: Step, verdict: Verdict) -> bool:
    rewards = verdict.rewards or {"reward": verdict.reward or 0.0}
    return verdict.reward is not None and all(
        key in rewards and rewards[key] >= least for key, least in step.least_rewards.items()
    )


def combine_verdicts(task: Task, verdicts: Sequence[Verdict], at: float) -> Graded:
    """`verdicts` are those of the steps that ran.

    As in Harbor, steps after a missed minimum are left out. Those that the agent did not reach for any
    other reason count as 0, or running out of time would raise its mean.
    """
    return replace(
        _combined(task, verdicts, at),
        excused=verdicts[-1].excused,
        out_of_credit=verdicts[-1].out_of_credit,
        judge_spend=total_judge_spend(verdicts),
    )


def total_judge_spend(verdicts: Sequence[Verdict]) -> Spend:
    return Spend.total(it.judge_spend for it in verdicts)


def _combined(task: Task, verdicts: Sequence[Verdict], at: float) -> Graded:
    last = verdicts[-1]
    if len(task.steps) == 1:
        return Graded(
            at=at,
            task=task.id,
            grade=last.grade,
            reward=last.reward,
            message=last.message,
            exit_code=last.exit_code,
            rewards=dict(last.rewards) if set(last.rewards) != {"reward"} else {},
            checks=last.checks,
        )
    steps = tuple(
        StepResult(step.name, it.reward, it.message) for step, it in zip(task.steps, verdicts, strict=False)
    )
    if last.reward is None:
        message = f"step {steps[-1].name}: {last.message}"
        return Graded(at=at, task=task.id, grade=last.grade, reward=None, message=message, steps=steps)
    rewards = [it.reward or 0.0 for it in verdicts]
    message = f"the steps gave {', '.join(f'{reward:g}' for reward in rewards)}"
    if left := len(task.steps) - len(verdicts):
        if allows_next_step(task.steps[len(verdicts) - 1], last):
            rewards += [0.0] * left
            message += f", and 0 for {left} not reached"
        else:
            message += f", and {steps[-1].name} missed its minimum"
    reward = fmean(rewards) if task.step_rule is StepRule.MEAN else rewards[-1]
    return Graded(at=at, task=task.id, grade=Grade.GRADED, reward=reward, message=message, steps=steps)
