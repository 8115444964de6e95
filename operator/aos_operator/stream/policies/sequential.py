from aos_operator.stream.policies.policy import View


class Sequential:
    """One task at a time, oldest first."""

    def pick(self, view: View) -> str | None:
        return None if view.active else view.oldest
