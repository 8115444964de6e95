"""The errors of the store, and of reading a run's files."""

from aos_operator.errors import AosError


class StoreError(AosError):
    """A store operation failed. Unless a subclass says otherwise, a retry may succeed."""


class StoreFullError(StoreError):
    """The volume or the bucket has no space left."""


class CorruptDataError(StoreError):
    """Stored data cannot be read, and a retry will not change that."""


class ArchiveError(AosError):
    """A run's files cannot be read or written. The message names the file and the fix."""
