"""Sizes a study from pilot runs, for `aosctl plan --pilot`."""
