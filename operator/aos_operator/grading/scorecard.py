"""What the proctor and the process that runs declarative checks say to each other, as JSON."""

from typing import Any

from msgspec import Struct

from aos_operator.stream.events import CheckResult

JUDGE_KEY_VARIABLE = "AOS_JUDGE_KEY"
# Added to the timeout of a grader that asks the judge. It covers the retries and one last slow try.
JUDGE_RETRY_ALLOWANCE_SECONDS = 900.0


class ProbeRun(Struct, frozen=True):
    exit_code: int | None  # None if it was killed
    timed_out: bool
    output: str


class JudgeSettings(Struct, frozen=True):
    name: str
    api: str  # OpenAI or Anthropic
    url: str  # to which chat/completions or messages is added
    input_price: float = 0.0  # dollars per million tokens
    output_price: float = 0.0


class CheckInputs(Struct, frozen=True):
    specs: tuple[dict[str, Any], ...]
    outputs: str  # a folder that stands for the sandbox's root, and holds only files and folders
    workdir: str  # the sandbox's, against which relative paths are resolved
    references: str  # a folder
    probes: tuple[ProbeRun, ...] = ()
    judge: JudgeSettings | None = None
    # A file that gets one Spend per request to the judge, as JSON lines. It outlasts a killed process.
    spend_log: str | None = None


class Scorecard(Struct, frozen=True):
    reward: float | None  # None if a check could not be made
    message: str
    results: tuple[CheckResult, ...] = ()
    excused: bool = False  # there is no reward, and the agent's output cannot be the cause
    out_of_credit: bool = False  # the judge failed because its account cannot pay
