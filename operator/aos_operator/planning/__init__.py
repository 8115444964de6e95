"""Turns a run's spec and its suite into the trials to run, without touching a cluster.

Start at `validation.build_plan`, which returns a `plan.RunPlan`. The operator and `aosctl` both use it.
"""
