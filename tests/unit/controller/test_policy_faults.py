"""Whose fault it is when a Custom policy's pod ends."""

import pytest

from aos_operator.controller.trial.faults import InfrastructureError, is_image_unusable, policy_error

DISRUPTED = {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}


@pytest.mark.parametrize(
    ("reason", "code", "status", "has_own_image", "expected"),
    [
        ("OOMKilled", 137, {}, False, "ran out of memory"),
        ("StartError", 128, {}, True, "must have python3"),
        ("Error", 1, {}, True, "must have python3"),
        ("StartError", 128, {}, False, None),
        ("Error", 137, {}, True, None),
        ("Completed", 0, {}, True, None),
        ("Unknown", 255, {}, True, None),
        ("OOMKilled", 137, {"reason": "Evicted"}, False, None),
        ("Error", 1, DISRUPTED, True, None),
    ],
)
def test_only_its_memory_and_its_image_are_the_policys_doing(reason, code, status, has_own_image, expected):
    container = {"name": "policy", "state": {"terminated": {"reason": reason, "exitCode": code}}}
    error = policy_error({"status": status | {"containerStatuses": [container]}}, has_own_image=has_own_image)
    assert expected in error if expected else error is None


@pytest.mark.parametrize(("message", "is_unusable"), [("manifest unknown", True), ("i/o timeout", False)])
def test_a_registrys_outage_is_not_the_policys_fault(message, is_unusable):
    assert is_image_unusable(InfrastructureError("ErrImagePull", message)) is is_unusable
