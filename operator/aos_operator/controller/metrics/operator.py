"""Metrics of the operator's own health."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from aos_operator import __version__

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class OperatorMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        self._free_bytes: Gauge | None = None
        ProcessCollector(registry=registry)
        build = Gauge("aos_operator_build_info", "The operator's version", ["version"], registry=registry)
        build.labels(__version__).set(1)
        self.leader = Gauge("aos_operator_leader", "1 if this replica does the work", registry=registry)
        self.queue_depth = Gauge(
            "aos_operator_work_queue_depth", "Runs waiting to be reconciled", registry=registry
        )
        self.reconcile_seconds = Histogram(
            "aos_operator_reconcile_seconds", "One pass over a run", buckets=_BUCKETS, registry=registry
        )
        self.reconcile_errors = Counter(
            "aos_operator_reconcile_errors", "Passes that failed, and are made again", registry=registry
        )
        self.interruptions = Counter(
            "aos_operator_trial_interruptions",
            "Times that the store or the API server failed a trial's driver",
            registry=registry,
        )
        self._requests = Counter(
            "aos_operator_api_requests",
            "Calls to the API server, watches aside, by method, resource and code. Code 0 means no"
            " answer, and 404 and 409 are normal",
            ["method", "resource", "code"],
            registry=registry,
        )
        self._request_seconds = Histogram(
            "aos_operator_api_request_seconds",
            "How long those calls took",
            ["method"],
            buckets=_BUCKETS,
            registry=registry,
        )

    def count_request(self, method: str, resource: str, code: int, seconds: float) -> None:
        self._requests.labels(method, resource, code).inc()
        self._request_seconds.labels(method).observe(seconds)

    def show_free_space(self, free: int | None) -> None:
        if free is not None:
            self._free_bytes = self._free_bytes or Gauge(
                "aos_operator_store_free_bytes", "Free space on the store's volume", registry=self._registry
            )
            self._free_bytes.set(free)
