"""Implements the `probe` check, which examines the result of a command that the proctor has run."""

from aos_operator.api.checks import ProbeCheck
from aos_operator.grading.checks.context import CheckContext, CheckOutcome
from aos_operator.grading.checks.exact import first_difference
from aos_operator.stream.text import last_line


def check(spec: ProbeCheck, context: CheckContext) -> CheckOutcome:
    run = context.probe
    assert run is not None
    expected = context.reference(spec.reference).text() if spec.reference else spec.expected
    if run.timed_out:
        return CheckOutcome(0, f"the probe was stopped after {spec.timeout}")
    if run.exit_code != spec.exit_code:
        ending = "was killed" if run.exit_code is None else f"exited {run.exit_code}, not {spec.exit_code}"
        last_output = last_line(run.output.encode())
        return CheckOutcome(0, f"the probe {ending}" + (f": {last_output}" if last_output else ""))
    if expected is not None and (difference := first_difference(run.output, expected)):
        return CheckOutcome(0, f"the probe's output {difference}")
    return CheckOutcome(1, "the probe found what was expected")
