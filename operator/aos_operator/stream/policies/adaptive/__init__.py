"""The Adaptive policy: admits by free capacity, as reserved under Quota and otherwise as measured."""

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.policies.adaptive.backfill import Reserved
from aos_operator.stream.policies.adaptive.container import ContainerAdaptive
from aos_operator.stream.policies.adaptive.pod import PodAdaptive
from aos_operator.stream.policies.policy import Policy, PolicyContext
from aos_operator.stream.terms import Sharing


def build(settings: PolicySettings, context: PolicyContext) -> Policy:
    if context.sharing is Sharing.QUOTA:
        return Reserved(context.machine)
    return PodAdaptive(context) if context.sharing is Sharing.POD else ContainerAdaptive(context)
