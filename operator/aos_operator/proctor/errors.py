"""The two ways in which a pod can fail to give results."""


class SandboxLostError(Exception):
    """The sandbox can do no more. The operator judges whose fault that is."""

    def __init__(self, message: str, *, exited: bool = False) -> None:
        super().__init__(message)
        self.exited = exited


class InterruptedTrialError(Exception):
    """The trial cannot go on, and that is not the agent's doing."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause
