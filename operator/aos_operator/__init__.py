"""Measures what a coding agent loses when its tasks arrive as a stream on one machine."""
