"""Figures derived from journals. No I/O."""
