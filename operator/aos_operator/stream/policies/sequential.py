"""The Sequential policy: no concurrency."""

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.policies.policy import Admit, Policy, PolicyContext, View


class Sequential(Policy):
    """Runs one task at a time, oldest first."""

    def pick(self, view: View) -> Admit | None:
        return None if view.active else Admit(view.oldest)


def build(settings: PolicySettings, context: PolicyContext) -> Policy:
    return Sequential()
