"""Dashboards, rules and the manual name only metrics that the operator serves."""

import re

from prometheus_client import CollectorRegistry

from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.controller.metrics.runs import RunMetrics
from tests.monitoring.dashboards import queries
from tests.runs import ROOT

SUFFIXES = {"gauge": [""], "counter": ["_total"], "histogram": ["", "_bucket", "_sum", "_count"]}


def families():
    registry = CollectorRegistry()
    OperatorMetrics(registry).show_free_space(1)
    registry.register(RunMetrics())
    return [[it.name + suffix for suffix in SUFFIXES[it.type]] for it in registry.collect()]


def named_in(text):
    return set(re.findall(r"(?<![:\w])(?:aos|process)_\w+(?![:\w])", text))


def test_queries_and_rules_name_only_what_is_served():
    asked = " ".join(query for _, _, query in queries(dict.fromkeys(("namespace", "run", "campaign"), "x")))
    used = named_in(asked + (ROOT / "helm/files/rules.yaml").read_text())
    assert used - {name for names in families() for name in names} == set()


def test_the_manual_lists_every_metric_and_no_other():
    listed = {
        it for it in named_in((ROOT / "docs/operating/monitoring.md").read_text()) if it.startswith("aos_")
    }
    assert listed == {name for name, *_ in families() if name.startswith("aos_")}
