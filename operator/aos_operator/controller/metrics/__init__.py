"""The Prometheus metrics. No label ever holds a task id, so the number of series stays bounded."""
