"""The dashboard of the operator's own health."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.frame import any_of, frame, link
from grafana.palette import BLUE, GREEN, ORANGE, PURPLE, SKY, VERMILION
from grafana.panels import Line, Panel, figure, graph
from grafana.promql import name_blank, or_zero

# There is no namespace matcher, since a static scrape target has no such label.
SELECTOR = 'job="aos-operator", instance=~"$instance"'
UP = f"up{{{SELECTOR}}}"
LEADER = f"aos_operator_leader{{{SELECTOR}}}"


def build() -> Dashboard:
    return frame(
        "operator",
        "Whether aos-operator is up and keeping up.",
        since="3h",
        variables=[any_of("instance", 'up{job="aos-operator"}')],
        links=[link("run"), link("campaign")],
        rows={"Health": _health(), "Work": _work(), "API server": _api(), "Resources": _resources()},
    )


def _percentiles(histogram: str) -> list[Line]:
    buckets = f"sum by (le) (rate({histogram}_bucket{{{SELECTOR}}}[$__rate_interval]))"
    return [
        Line(f"histogram_quantile(0.5, {buckets})", "median"),
        Line(f"histogram_quantile(0.99, {buckets})", "p99", ORANGE, dashed=True),
    ]


def _health() -> list[Panel]:
    return [
        figure("Replicas up", "Replicas that answer Prometheus.", "none", f"sum({UP})").no_value("No target"),
        figure("Leaders", "One for each installation. With none, no run advances.", "none", f"sum({LEADER})"),
        figure(
            "Version",
            "More than one shows during an upgrade.",
            "none",
            f"max by (version) (aos_operator_build_info{{{SELECTOR}}})",
            text="{{version}}",
        ),
        graph(
            "Up and leading",
            "How many replicas answered, and how many led.",
            "none",
            Line(f"sum({UP})", "up"),
            Line(f"sum({LEADER})", "leading", ORANGE, dashed=True),
            width=12,
        )
        .height(4)
        .decimals(0),
    ]


def _work() -> list[Panel]:
    return [
        graph(
            "Reconcile time",
            "How long one reconciliation takes.",
            "s",
            *_percentiles("aos_operator_reconcile_seconds"),
        ),
        graph(
            "Work queue",
            "Reconciliations waiting their turn. If it stays up, the operator is falling behind.",
            "none",
            Line(f"sum(aos_operator_work_queue_depth{{{SELECTOR}}})", "waiting"),
        ).decimals(0),
        graph(
            "Errors and interruptions",
            "Since the replicas started: reconciliations that failed, and times that the store or the API "
            "server failed a trial's driver. The operator's log has each cause.",
            "short",
            Line(f"sum(aos_operator_reconcile_errors_total{{{SELECTOR}}})", "reconcile errors", VERMILION),
            Line(f"sum(aos_operator_trial_interruptions_total{{{SELECTOR}}})", "interruptions", dashed=True),
        ).decimals(0),
    ]


def _api() -> list[Panel]:
    requests = "aos_operator_api_requests_total"
    # These plot totals, since rate() would miss the first error of each kind, which creates its series.
    errors = (
        f'sum by (code, resource) ({requests}{{{SELECTOR}, code!~"[123]..|404|409"}} '
        f'unless {requests}{{{SELECTOR}, code="403", resource="pods"}})'
    )
    return [
        graph(
            "API requests",
            "The operator's requests to the API server, by method.",
            "reqps",
            Line(f"sum by (method) (rate({requests}{{{SELECTOR}}}[$__rate_interval]))", "{{method}}"),
            colours={"GET": BLUE, "POST": GREEN, "PATCH": ORANGE, "PUT": SKY, "DELETE": VERMILION},
        ),
        graph(
            "API errors",
            "Since the replicas started, by HTTP status; 0 means no answer. It leaves out what is normal: "
            "404, 409, and 403 on pods, which a full quota gives.",
            "short",
            Line(name_blank(or_zero(errors, LEADER), "code", "none"), "{{code}} {{resource}}", VERMILION),
        ).decimals(0),
        graph(
            "API latency",
            "How long the API server takes to answer.",
            "s",
            *_percentiles("aos_operator_api_request_seconds"),
        ),
    ]


def _resources() -> list[Panel]:
    return [
        graph(
            "CPU",
            "Each replica's use, where 100% is one core.",
            "percentunit",
            Line(f"rate(process_cpu_seconds_total{{{SELECTOR}}}[$__rate_interval])", "{{instance}}"),
        ),
        graph(
            "Memory",
            "Each replica's resident memory. The chart's resources.limits.memory bounds it.",
            "bytes",
            Line(f"process_resident_memory_bytes{{{SELECTOR}}}", "{{instance}}", PURPLE),
        ),
        graph(
            "Free space in the store",
            "On the store's volume; an S3 store reports none. `aosctl prune` frees space.",
            "bytes",
            Line(f"aos_operator_store_free_bytes{{{SELECTOR}}}", "{{instance}}", GREEN),
        ).no_value("No volume"),
    ]
