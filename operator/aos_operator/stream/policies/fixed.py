"""The Fixed policy: a fixed number of slots."""

from aos_operator.stream.policies import DEFAULT_SLOTS, PolicySettings
from aos_operator.stream.policies.policy import Admit, Policy, PolicyContext, View


class Fixed(Policy):
    """Runs up to `slots` tasks at a time, oldest first."""

    def __init__(self, slots: int) -> None:
        self._slots = slots

    def pick(self, view: View) -> Admit | None:
        return Admit(view.oldest) if len(view.active) < self._slots else None


def build(settings: PolicySettings, context: PolicyContext) -> Policy:
    return Fixed(settings.slots or DEFAULT_SLOTS)
