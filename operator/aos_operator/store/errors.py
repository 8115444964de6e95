"""What a command meets when it reads a run."""


class ArchiveError(Exception):
    """A run's files cannot be read or written. The message names the file and the fix."""
