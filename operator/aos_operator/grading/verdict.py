"""From what a grader did to a grade."""

from typing import NamedTuple

from aos_operator.grading.reward import FOLDER, RewardError, read_reward
from aos_operator.stream.terms import Grade
from aos_operator.stream.text import last_line
from aos_operator.suites.task import Grader


class GraderRun(NamedTuple):
    exit_code: int | None  # None if it was killed
    timed_out: bool
    output: bytes
    reward_file: tuple[str, bytes] | None


class Verdict(NamedTuple):
    grade: Grade
    reward: float | None
    message: str


def verdict(grader: Grader, run: GraderRun) -> Verdict:
    said = last_line(run.output)
    quote = f": {said}" if said else ""
    if run.timed_out:
        return Verdict(Grade.GRADER_ERROR, None, f"the grader was stopped after {grader.timeout:g}s{quote}")
    if run.reward_file is not None:
        try:
            reward = read_reward(*run.reward_file)
        except RewardError as error:
            return Verdict(Grade.GRADER_ERROR, None, str(error))
        return Verdict(Grade.GRADED, reward, f"the grader gave {reward:g}{quote}")
    ending = "was killed" if run.exit_code is None else f"exited {run.exit_code}"
    if grader.exit_code_counts and run.exit_code is not None:
        return Verdict(Grade.GRADED, float(run.exit_code == 0), f"the test {ending}{quote}")
    return Verdict(Grade.GRADER_ERROR, None, f"the grader {ending} and wrote no reward in {FOLDER}{quote}")
