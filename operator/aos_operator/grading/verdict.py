"""From what a grader did to a grade."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from aos_operator.grading.reward import RewardError, read_rewards
from aos_operator.stream.events import CheckResult
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Grade
from aos_operator.stream.text import last_line
from aos_operator.suites.task import Grader

# How shells and env complain of a line that ends in a carriage return.
_CRLF_SYMPTOM = re.compile(
    rb"(\r|\\r|\^M)('|\xe2\x80\x99)?: (command not found|not found|No such|bad interp)"
)


class GraderRun(NamedTuple):
    exit_code: int | None  # None if it was killed
    timed_out: bool
    output: bytes
    reward_file: tuple[str, bytes] | None


class Verdict(NamedTuple):
    grade: Grade
    reward: float | None
    message: str
    exit_code: int | None = None
    rewards: Mapping[str, float] = {}
    checks: tuple[CheckResult, ...] = ()
    excused: bool = False  # a GraderError that the agent cannot have caused
    out_of_credit: bool = False  # the judge failed because its account cannot pay
    judge_spend: Spend = Spend()


def verdict_from_run(grader: Grader, run: GraderRun, reward_key: str | None = None) -> Verdict:
    said = last_line(run.output)
    quote = crlf_hint(run.output) + (f": {said}" if said else "")

    def error(message: str) -> Verdict:
        return Verdict(Grade.GRADER_ERROR, None, message, run.exit_code)

    if run.timed_out:
        return error(f"the grader was stopped after {grader.timeout:g}s{quote}")
    if run.reward_file is not None:
        try:
            reward, rewards = read_rewards(*run.reward_file, reward_key)
        except RewardError as fault:
            return error(str(fault))
        return Verdict(Grade.GRADED, reward, f"the grader gave {reward:g}{quote}", run.exit_code, rewards)
    ending = "was killed" if run.exit_code is None else f"exited {run.exit_code}"
    if grader.exit_code_counts and run.exit_code is not None:
        return Verdict(Grade.GRADED, float(run.exit_code == 0), f"the test {ending}{quote}", run.exit_code)
    return error(f"the grader {ending} and wrote no reward in {grader.reward_folders[0]}{quote}")


def crlf_hint(output: bytes) -> str:
    return " (a script has CRLF line ends; save it with LF)" if _CRLF_SYMPTOM.search(output) else ""
