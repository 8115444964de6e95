"""Reconciles a BenchmarkRun: starts its trials in order, and adds up their results. See reconciler.py."""
