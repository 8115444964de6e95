"""What goes wrong with the store, and with a run's files."""


class StoreError(Exception):
    pass


class StoreFullError(StoreError):
    pass


class CorruptDataError(StoreError):
    """What is stored cannot be read, and trying again will not change that."""


class ArchiveError(Exception):
    """A run's files cannot be read or written. The message names the file and the fix."""
