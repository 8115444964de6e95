"""Why a command could not do its work on a cluster. Each message says what to do next."""

from aos_operator.errors import AosError


class ClientError(AosError):
    pass


class UnreachableError(ClientError):
    """Trying again may help."""


class NotFoundError(ClientError):
    pass


class ForbiddenError(ClientError):
    pass


class RefusedError(ClientError):
    """The cluster or the store would not take what it was given."""
