"""Writes a run in the file layouts of other harnesses."""
