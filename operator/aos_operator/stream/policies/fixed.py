from aos_operator.stream.policies.policy import View


class Fixed:
    """Up to `slots` tasks at a time, oldest first."""

    def __init__(self, slots: int) -> None:
        self._slots = slots

    def pick(self, view: View) -> str | None:
        return view.oldest if len(view.active) < self._slots else None
