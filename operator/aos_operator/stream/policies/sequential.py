from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.policies.policy import Admit, Policy, PolicyContext, View


class Sequential(Policy):
    """One task at a time, oldest first."""

    def pick(self, view: View) -> Admit | None:
        return None if view.active else Admit(view.oldest)


def build(settings: PolicySettings, stage: PolicyContext) -> Policy:
    return Sequential()
