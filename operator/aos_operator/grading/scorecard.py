"""Defines the JSON that the proctor exchanges with the child process that runs declarative checks.

The proctor sends CheckInputs and gets a Scorecard back. This module must stay quick to import.
"""

from typing import Any

from msgspec import Struct

from aos_operator.stream.events import CheckResult

JUDGE_KEY_VARIABLE = "AOS_JUDGE_KEY"
# Extra time for a grader that asks the judge. It covers the retries and one last slow request.
JUDGE_RETRY_ALLOWANCE_SECONDS = 900.0


class ProbeRun(Struct, frozen=True):
    """The result of a probe's command, which the proctor has already run in the sandbox."""

    exit_code: int | None  # None if it was killed
    timed_out: bool
    output: str


class JudgeSettings(Struct, frozen=True):
    name: str
    api: str  # OpenAI or Anthropic
    url: str  # the base to which /chat/completions or /messages is appended
    input_price: float = 0.0  # dollars per million tokens
    output_price: float = 0.0


class CheckInputs(Struct, frozen=True):
    specs: tuple[dict[str, Any], ...]
    outputs: str  # a folder that represents the sandbox's root, with no links or special files in it
    workdir: str  # the sandbox's working directory, against which relative paths are resolved
    references: str  # the folder with the task's reference files
    probes: tuple[ProbeRun, ...] = ()
    judge: JudgeSettings | None = None
    # A file that gets one Spend per request to the judge, as JSON lines, in case the process is killed.
    spend_log: str | None = None


class Scorecard(Struct, frozen=True):
    reward: float | None  # None if a check could not be run
    message: str
    results: tuple[CheckResult, ...] = ()
    excused: bool = False  # true if there is no reward and the agent's output cannot be the cause
    out_of_credit: bool = False  # the judge failed because its account cannot pay
