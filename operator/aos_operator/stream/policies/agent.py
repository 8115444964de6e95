"""The Agent policy: the agent manages the stream itself."""

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.policies.policy import Policy, PolicyContext, View


class Agent(Policy):
    """Admits nothing. Tasks start only when the agent claims them, or is free to be sent them."""

    def pick(self, view: View) -> None:
        return None


def build(settings: PolicySettings, context: PolicyContext) -> Policy:
    return Agent()
