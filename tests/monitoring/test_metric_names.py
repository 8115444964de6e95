"""Dashboards, rules and the manual name only metrics that the operator serves."""

import re

from scripts.metrics_reference import served_metrics
from tests.monitoring.dashboards import queries
from tests.runs import ROOT

SUFFIXES = {"gauge": [""], "counter": ["_total"], "histogram": ["", "_bucket", "_sum", "_count"]}


def families():
    return [[it.name + suffix for suffix in SUFFIXES[it.type]] for it in served_metrics()]


def named_in(text):
    return set(re.findall(r"(?<![:\w])(?:aos|process)_\w+(?![:\w])", text))


def test_queries_and_rules_name_only_what_is_served():
    asked = " ".join(query for _, _, query in queries(dict.fromkeys(("namespace", "run", "campaign"), "x")))
    used = named_in(asked + (ROOT / "helm/files/rules.yaml").read_text())
    assert used - {name for names in families() for name in names} == set()


def test_the_manual_names_only_what_is_served():
    named = named_in((ROOT / "docs/operating/monitoring.md").read_text())
    assert named <= {name for name, *_ in families()}
