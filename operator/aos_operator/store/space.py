"""Decides how much more work the store's free space allows, so that running trials can finish."""

# Neither a new trial nor an upload may take the last of the volume. This holds one task's largest artifacts.
RESERVED_BYTES = 512 * 2**20
# Set aside for the journal, output and turns that each running sandbox has yet to store.
BYTES_PER_SANDBOX = 8 * 2**20


def sandboxes_with_space(free_bytes: int) -> int:
    """Returns how many sandboxes may run at once, over all runs."""
    return max(0, free_bytes - RESERVED_BYTES) // BYTES_PER_SANDBOX
