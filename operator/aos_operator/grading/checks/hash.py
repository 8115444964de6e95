"""Implements the `hash` check, which compares a file's SHA-256 digest with the expected one."""

import hashlib

from aos_operator.api.checks import HashCheck
from aos_operator.grading.checks.context import CheckContext, CheckOutcome


def check(spec: HashCheck, context: CheckContext) -> CheckOutcome:
    output = context.output(spec.path)
    with output.attribute_errors(), output.path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest == spec.sha256.lower():
        return CheckOutcome(1, f"{spec.path} has the expected SHA-256")
    return CheckOutcome(0, f"{spec.path} has SHA-256 {digest}, not {spec.sha256.lower()}")
