"""Access to a cluster and to its operator's store from a user's machine. The Python API builds on it."""
