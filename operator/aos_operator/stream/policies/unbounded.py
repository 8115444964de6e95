"""The Unbounded policy: no admission control."""

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.policies.policy import Admit, Policy, PolicyContext, View


class Unbounded(Policy):
    """Starts every task as soon as it is released."""

    def pick(self, view: View) -> Admit:
        return Admit(view.oldest)


def build(settings: PolicySettings, context: PolicyContext) -> Policy:
    return Unbounded()
