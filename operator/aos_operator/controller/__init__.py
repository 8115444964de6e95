"""The operator process. It is the only part of the system with Kubernetes permissions.

`run/` reconciles each BenchmarkRun, and `trial/` drives each of its trials. `__main__.py` wires them up.
"""
