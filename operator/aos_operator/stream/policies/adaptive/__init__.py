"""The Adaptive policy: admits by free capacity, as reserved under Quota and otherwise as measured."""

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.policies.adaptive.backfill import Reserved
from aos_operator.stream.policies.adaptive.measured import Measured
from aos_operator.stream.policies.policy import Policy, PolicyContext
from aos_operator.stream.terms import Sharing


def build(settings: PolicySettings, context: PolicyContext) -> Policy:
    if context.sharing is Sharing.QUOTA:
        return Reserved(context.machine)
    return Measured(context.machine, context.time_limit)
