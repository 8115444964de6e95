from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.policies.policy import Admit, Policy, PolicyContext, View


class Unbounded(Policy):
    """Every task as soon as it is released."""

    def pick(self, view: View) -> Admit:
        return Admit(view.oldest)


def build(settings: PolicySettings, stage: PolicyContext) -> Policy:
    return Unbounded()
