"""The errors of requests to a cluster or to the operator's store. Each message says what to do next."""

from aos_operator.errors import AosError


class ClusterError(AosError):
    """A request to the cluster or the store failed."""


class UnreachableError(ClusterError):
    """The server cannot be reached, or is overloaded or failing. Trying again may help."""


class NotFoundError(ClusterError):
    """The requested object does not exist."""


class ForbiddenError(ClusterError):
    """The credentials are invalid, or lack a permission."""


class RejectedError(ClusterError):
    """The cluster or the store rejected the request as invalid or conflicting."""
