"""Computes scores and other figures from journals, for run status, metrics and reports. It does no I/O."""
