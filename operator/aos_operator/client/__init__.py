"""The command line's way to a cluster."""
