from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.policies.policy import Policy, PolicyContext, View


class Agent(Policy):
    """Nothing is admitted but what the agent claims."""

    def pick(self, view: View) -> None:
        return None


def build(settings: PolicySettings, stage: PolicyContext) -> Policy:
    return Agent()
