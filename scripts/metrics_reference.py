"""Generates docs/reference/metrics.md from the operator's metrics and the chart's alert rules."""

from pathlib import Path

import yaml
from prometheus_client import CollectorRegistry
from prometheus_client.metrics_core import Metric

from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.controller.metrics.runs import RunMetrics
from scripts.api_reference import table_cell

_INTRODUCTION = """<!-- Generated from the metrics and alert rules by `make generate`. Do not edit. -->
# Metrics and alerts

[Monitoring](../operating/monitoring.md) explains the labels and how to scrape them.
"""


def served_metrics() -> list[Metric]:
    registry = CollectorRegistry()
    OperatorMetrics(registry).show_free_space(1)  # That gauge is registered only once it has a value.
    registry.register(RunMetrics())
    return list(registry.collect())


def metrics_reference(rules_file: Path) -> str:
    lines = [_INTRODUCTION, "## Metrics\n", "| Name | Type | Meaning |", "|---|---|---|"]
    for metric in served_metrics():
        if metric.name.startswith("aos_"):
            name = f"{metric.name}_total" if metric.type == "counter" else metric.name
            lines.append(f"| `{name}` | {metric.type} | {table_cell(metric.documentation)} |")
    lines.append("\n## Alerts\n")
    for group in yaml.safe_load(rules_file.read_text())["groups"]:
        for rule in group["rules"]:
            if "alert" in rule:
                duration = f" for {rule['for']}" if "for" in rule else ""
                lines += [
                    f"### {rule['alert']}\n",
                    f"Fires with severity `{rule['labels']['severity']}` when this holds{duration}:\n",
                    f"```promql\n{rule['expr'].strip()}\n```\n",
                ]
    return "\n".join(lines)
