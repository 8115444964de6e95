"""Measures what a coding agent loses when its tasks arrive as a stream on one machine."""

__version__ = "0.1.0"
