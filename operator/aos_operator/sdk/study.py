"""Sizes a run from pilots, so that it can detect a change of a given size."""

from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.report.loading import load_run
from aos_operator.report.study.sizing import Study, size_study
from aos_operator.sdk.archives import Archives, RunRef, flatten
from aos_operator.sdk.policy_files import PolicyEdits
from aos_operator.sdk.suites import SuiteSource, read_suite
from aos_operator.sdk.validation import RunSource, validate_with_suite
from aos_operator.suites.suite import compute_suite_digest

if TYPE_CHECKING:
    from aos_operator.sdk.client import Client

MIN_POINTS, MAX_POINTS = 0.1, 100


def plan_study(
    run: RunSource,
    suite: SuiteSource | None,
    pilot: "RunRef | Iterable[RunRef] | None",
    detect: object,
    client: "Client | None",
    edits: PolicyEdits,
) -> Study:
    pilots = [] if pilot is None else list(flatten([pilot]))
    if len(pilots) not in (1, 2):
        raise _invalid("--pilot", f"give one run for a delta, or two for a difference (found {len(pilots)})")
    if detect is None:
        raise _invalid("--detect", "is needed with --pilot; give the change to detect in points, such as 5")
    # A delta is usually a loss, so its sign is accepted.
    if (
        isinstance(detect, bool)
        or not isinstance(detect, Real)
        or not MIN_POINTS <= abs(float(detect)) <= MAX_POINTS
    ):
        raise _invalid("--detect", f"must be from {MIN_POINTS} to {MAX_POINTS} points (found {detect!r})")
    validation = validate_with_suite(run, read_suite(suite).suite if suite else None, edits)
    if (count := len(validation.plans) + len(validation.unplanned)) != 1:
        raise _invalid(validation.source, f"holds {count} BenchmarkRuns; give one with --pilot")
    with Archives(pilots, client=client) as archives:
        if validation.plans:
            digest = compute_suite_digest(validation.plans[0][1].suite)
        else:
            # The run's suite is in a store or in git, so a pilot's copy stands in for it.
            digest = validation.unplanned[0][1].suite.digest or archives[0].stored.suite_digest
            nearest = next((it for it in archives if it.stored.suite_digest == digest), archives[0])
            validation = validate_with_suite(run, nearest.suite(), edits)
        loaded = [load_run(it) for it in archives]
    validation.warn()
    ((name, plan),) = validation.plans
    return size_study(name, plan, digest, loaded, abs(float(detect)))


def _invalid(field: str, message: str) -> InvalidInputError:
    return InvalidInputError([Problem(field, message)])
