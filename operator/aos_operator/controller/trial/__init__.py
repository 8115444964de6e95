"""Drives a BenchmarkTrial. Its stored journal is its only state, so it can resume anywhere. See driver.py."""
