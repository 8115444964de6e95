from aos_operator.stream.policies.policy import View


class Unbounded:
    """Every task as soon as it is released."""

    def pick(self, view: View) -> str | None:
        return view.oldest
