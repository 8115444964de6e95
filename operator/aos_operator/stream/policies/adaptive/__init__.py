"""Admits by what the machine has room for: as measured in a shared container, as reserved under Quota."""

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.policies.adaptive.backfill import Reserved
from aos_operator.stream.policies.adaptive.measured import Measured
from aos_operator.stream.policies.policy import Policy, PolicyContext
from aos_operator.stream.terms import Sharing


def build(settings: PolicySettings, stage: PolicyContext) -> Policy:
    if stage.sharing is Sharing.QUOTA:
        return Reserved(stage.machine)
    return Measured(stage.machine, stage.time_limit)
