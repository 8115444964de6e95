"""AOS-Bench's workloads. Its single-task folders are Harbor's."""

from aos_operator.suites.aos_bench.workload import read_workload

__all__ = ["read_workload"]
