"""The errors that end a pod's trial without results. run/trial.py turns them into journal events."""


class SandboxLostError(Exception):
    """The sandbox has exited or stopped responding. The operator decides whether the agent is to blame."""

    def __init__(self, message: str, *, exited: bool, container: str) -> None:
        super().__init__(message)
        self.exited = exited
        self.container = container


class InterruptedTrialError(Exception):
    """The trial cannot continue, for a reason that is not the agent's fault."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause
