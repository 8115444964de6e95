"""Drives a BenchmarkTrial. Its stored journal is its state, so it can resume at any point."""
