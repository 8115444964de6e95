"""aosctl."""
