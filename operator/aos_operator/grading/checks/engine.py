"""Runs a task's checks, and combines their scores into a reward."""

import importlib
import math
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from aos_operator.api.checks import Check
from aos_operator.grading.checks.context import (
    CheckContext,
    CheckOutcome,
    ExcusedError,
    OutputError,
    UngradableError,
)
from aos_operator.grading.checks.judge_client import JudgeClient
from aos_operator.grading.scorecard import CheckInputs, Scorecard
from aos_operator.stream.events import CheckResult
from aos_operator.stream.text import one_line


def run_checks(inputs: CheckInputs) -> Scorecard:
    checks = [Check.model_validate(spec) for spec in inputs.specs]
    probes = iter(inputs.probes)
    judge = JudgeClient(inputs.judge, inputs.spend_log) if inputs.judge else None
    results: dict[str, CheckResult] = {}
    excused: set[str] = set()
    # The judge costs money and can be down, so its checks run last, and are skipped if a gate has failed.
    for check in sorted(checks, key=lambda it: it.judge is not None):
        if check.judge and any(map(_is_failed_gate, results.values())):
            results[check.name] = _result(check, 0.0, "not asked, since a gate failed")
            continue
        try:
            results[check.name] = _run_check(
                check, CheckContext(inputs, next(probes) if check.probe else None, judge)
            )
        except ExcusedError as error:
            results[check.name] = _result(check, None, str(error))
            excused.add(check.name)
    card = combine_results([results[check.name] for check in checks], excused)
    return replace(card, out_of_credit=judge is not None and judge.is_out_of_credit)


def combine_results(results: Sequence[CheckResult], excused: Collection[str] = ()) -> Scorecard:
    """Compute the reward. `excused` names the checks whose lack of a score the agent cannot have caused."""

    def card(reward: float | None, message: str, is_excused: bool = False) -> Scorecard:
        return Scorecard(reward, one_line(message), tuple(results), is_excused)

    # A failed gate decides the reward, whatever the checks without a score would have found.
    if gate := next(filter(_is_failed_gate, results), None):
        return card(0.0, f"gate {gate.name!r} failed: {gate.message}")
    if unscored := [it for it in results if it.score is None]:
        # Prefer a check that is not excused, because one such check means that the agent is not excused.
        reported = min(unscored, key=lambda it: it.name in excused)
        return card(
            None, f"check {reported.name!r} could not be run: {reported.message}", reported.name in excused
        )
    if not (failed := [it for it in results if it.score != 1]):
        return card(1.0, "the check passed" if len(results) == 1 else f"all {len(results)} checks passed")
    earned = math.fsum(it.weight * (it.score or 0) for it in results)
    # Keep the reward below 1, so that the task does not pass even if its failed checks weigh very little.
    reward = min(earned / math.fsum(it.weight for it in results), 1 - 1e-6)
    passed = f"{len(results) - len(failed)} of {len(results)} checks passed"
    return card(reward, f"{passed}; {failed[0].name}: {failed[0].message}")


def _run_check(check: Check, context: CheckContext) -> CheckResult:
    # Import on demand, so that a task loads only the libraries that its own checks use.
    module = importlib.import_module(f"{__package__}.{check.kind}")
    try:
        outcome: CheckOutcome = module.check(check.kinds[check.kind], context)
    except OutputError as error:
        return _result(check, 0.0, str(error))
    except UngradableError as error:
        return _result(check, None, str(error))
    except MemoryError:
        return _result(check, None, "it needs more memory than a check may use; grade it with a test script")
    return _result(check, float(outcome.score), outcome.message)


def _result(check: Check, score: float | None, message: str) -> CheckResult:
    return CheckResult(check.name, check.kind, score, check.weight, one_line(message), check.gate)


def _is_failed_gate(result: CheckResult) -> bool:
    return result.gate and result.score not in (1, None)
