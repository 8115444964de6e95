"""Turns a grader's run into a Verdict for one step, and the verdicts of a task's steps into its grade.

Reward files are read as Harbor's graders write them. An unreadable one is a grader error,
never a silent 0.
"""

import json
import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from msgspec.structs import replace

from aos_operator.api.problems import invisible_character_hint
from aos_operator.stream.events import CheckResult, Graded, StepResult
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Grade
from aos_operator.stream.text import decode_text, last_line, one_line
from aos_operator.suites.task import Grader, Step, StepRule, Task

REWARD_FILE_NAMES = ("reward.json", "reward.txt")  # the first that exists is used
MAX_REWARD_FILE_BYTES = 64 * 1024
_MAX_STORED_KEYS = 64

_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


# The errors that shells and env print for a line that ends in a carriage return.
_CRLF_SYMPTOM = re.compile(
    rb"(\r|\\r|\^M)('|\xe2\x80\x99)?: (command not found|not found|No such|bad interp)"
)


class GraderRun(NamedTuple):
    """What a grader's command did."""

    exit_code: int | None  # None if it was killed
    timed_out: bool
    output: bytes
    reward_file: tuple[str, bytes] | None  # the name and content of the file that it wrote, if any


class Verdict(NamedTuple):
    """The result of grading one step."""

    grade: Grade
    reward: float | None
    message: str
    exit_code: int | None = None
    rewards: Mapping[str, float] = {}
    checks: tuple[CheckResult, ...] = ()
    excused: bool = False  # a GraderError that the agent cannot have caused, so it is not counted as 0
    out_of_credit: bool = False  # the judge failed because its account cannot pay
    judge_spend: Spend = Spend()
    has_no_result: bool = False  # the grader timed out or wrote nothing readable, so Harbor omits the step


def verdict_from_run(grader: Grader, run: GraderRun, reward_key: str | None = None) -> Verdict:
    last_output = last_line(run.output)
    detail = crlf_hint(run.output) + (f": {last_output}" if last_output else "")

    def error(message: str, *, has_no_result: bool = True) -> Verdict:
        return Verdict(Grade.GRADER_ERROR, None, message, run.exit_code, has_no_result=has_no_result)

    if run.timed_out:
        return error(f"the grader was stopped after {grader.timeout:g}s{detail}")
    if run.reward_file is not None:
        try:
            reward, rewards = read_rewards(*run.reward_file, reward_key)
        except RewardError as reward_error:
            return error(str(reward_error), has_no_result=not isinstance(reward_error, UnusableRewardError))
        return Verdict(Grade.GRADED, reward, f"the grader gave {reward:g}{detail}", run.exit_code, rewards)
    ending = "was killed" if run.exit_code is None else f"exited {run.exit_code}"
    if grader.exit_code_counts and run.exit_code is not None:
        return Verdict(Grade.GRADED, float(run.exit_code == 0), f"the test {ending}{detail}", run.exit_code)
    return error(f"the grader {ending} and wrote no reward in {grader.reward_folders[0]}{detail}")


def crlf_hint(output: bytes) -> str:
    return " (a script has CRLF line ends; save it with LF)" if _CRLF_SYMPTOM.search(output) else ""


class RewardError(ValueError):
    """A reward file does not contain a valid reward."""


class UnusableRewardError(RewardError):
    """Harbor would accept the file and count its step, so omitting the step would give another mean."""


def read_rewards(name: str, content: bytes, key: str | None = None) -> tuple[float, dict[str, float]]:
    """Return the reward, and all the numbers in the file by key. `key` selects the reward in reward.json."""
    if len(content) > MAX_REWARD_FILE_BYTES:
        raise UnusableRewardError(f"{name} is larger than {MAX_REWARD_FILE_BYTES // 1024} KiB")
    text = decode_text(content, errors="replace").strip()
    if not text:
        raise RewardError(f"{name} is empty")
    is_json = name.endswith(".json")
    values = _parse_reward_json(text) if is_json else {"reward": _parse_reward_text(text)}
    reward = _select_reward(values, key if is_json else None)
    if not 0 <= reward <= 1:
        raise UnusableRewardError(f"{name} gives {one_line(str(reward), 40)}, which is not from 0 to 1")
    # The bound drops NaN, infinity and integers too large for a float. abs(reward) turns -0.0 into 0.0.
    numbers = [(name, it) for name, it in values.items() if isinstance(it, int | float) and abs(it) < 1e300]
    return abs(float(reward)), {one_line(name, 200): float(it) for name, it in numbers[:_MAX_STORED_KEYS]}


def _parse_reward_text(text: str) -> float:
    if not _DECIMAL.fullmatch(text):
        hint = invisible_character_hint(text)
        raise RewardError(f"reward.txt must hold one number such as 0.5, not {one_line(text, 40)!r}{hint}")
    return float(text)


def _parse_reward_json(text: str) -> dict[str, Any]:
    try:
        rewards = json.loads(text)
    except (ValueError, RecursionError) as error:
        hint = invisible_character_hint(text, getattr(error, "lineno", None))
        raise RewardError(f"reward.json is not JSON: {one_line(str(error), 80)}{hint}") from error
    if not isinstance(rewards, dict) or not rewards:
        kind = UnusableRewardError if rewards == {} else RewardError
        raise kind('reward.json must be an object such as {"reward": 0.5}')
    return rewards


def _select_reward(values: dict[str, Any], key: str | None) -> float:
    name = key or (next(iter(values)) if len(values) == 1 else "reward")
    if name not in values:
        keys = one_line(", ".join(values), 120)
        fix = invisible_character_hint("".join(values)) or f"; set grading.rewardKey to one of {keys}"
        raise UnusableRewardError(f"reward.json has no key {name!r}{fix}")
    if not isinstance(reward := values[name], int | float):
        raise RewardError("the reward in reward.json must be a number")
    return reward


def allows_next_step(step: Step, verdict: Verdict) -> bool:
    """Whether the step has a reward, and has reached each of its minimum rewards.

    As in Harbor, a minimum whose key is not in the reward file is missed.
    A bare `min_reward` has the key "reward".
    """
    rewards = verdict.rewards or {"reward": verdict.reward or 0.0}
    return verdict.reward is not None and all(
        key in rewards and rewards[key] >= minimum for key, minimum in step.min_rewards.items()
    )


def combine_verdicts(task: Task, verdicts: Sequence[Verdict], at: float) -> Graded:
    """Build the task's Graded event from the verdicts of the steps that ran.

    As in Harbor, the steps after a missed minimum do not count, and a step whose grader gave no result ends
    the task with the mean of the earlier ones. Steps that the agent did not reach for any other reason count
    as 0, because otherwise running out of time would raise the mean.
    """
    return replace(
        _combine_rewards(task, verdicts, at),
        excused=verdicts[-1].excused,
        out_of_credit=verdicts[-1].out_of_credit,
        judge_spend=total_judge_spend(verdicts),
    )


def total_judge_spend(verdicts: Sequence[Verdict]) -> Spend:
    return Spend.total(it.judge_spend for it in verdicts)


def _combine_rewards(task: Task, verdicts: Sequence[Verdict], at: float) -> Graded:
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
    is_omitted = last.has_no_result and not last.excused and task.step_rule is StepRule.MEAN
    if last.reward is None and not (is_omitted and len(verdicts) > 1):
        message = f"step {steps[-1].name}: {last.message}"
        return Graded(at=at, task=task.id, grade=last.grade, reward=None, message=message, steps=steps)
    rewards = [it.reward for it in verdicts if it.reward is not None]
    message = f"the steps gave {', '.join(f'{reward:g}' for reward in rewards)}"
    if last.reward is None:
        message += f", and {steps[-1].name} has no reward: {last.message}"
    elif remaining := len(task.steps) - len(verdicts):
        if allows_next_step(task.steps[len(verdicts) - 1], last):
            rewards += [0.0] * remaining
            message += f", and 0 for {remaining} not reached"
        else:
            message += f", and {steps[-1].name} missed its minimum"
    reward = fmean(rewards) if task.step_rule is StepRule.MEAN else rewards[-1]
    return Graded(at=at, task=task.id, grade=Grade.GRADED, reward=reward, message=message, steps=steps)
