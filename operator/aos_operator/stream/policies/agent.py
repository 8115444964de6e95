from aos_operator.stream.policies.policy import View


class Agent:
    """Nothing is admitted but what the agent claims."""

    def pick(self, view: View) -> str | None:
        return None
