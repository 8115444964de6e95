"""The objects that the chart makes for Grafana and the Prometheus operator."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from aos_operator.host import tools
from aos_operator.host.home import Home
from tests.monitoring.dashboards import load

CHART = Path(__file__).resolve().parents[2] / "helm"


@pytest.fixture
def render():
    home = Home.default()
    tools.install(home, print)

    def objects(kind, **monitoring):
        done = subprocess.run(
            [home.helm, "template", "bench", CHART, "-n", "ops", "--kube-version", "1.34.0", "--values", "-"],
            input=json.dumps({"monitoring": monitoring}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return [each for each in yaml.safe_load_all(done.stdout) if each and each["kind"] == kind]

    return objects


def dashboard_maps(render, **settings):
    return [
        each for each in render("ConfigMap", dashboards=settings) if "-dashboard-" in each["metadata"]["name"]
    ]


def test_each_dashboard_arrives_unchanged_in_a_map_that_the_sidecar_selects(render):
    maps = dashboard_maps(render)
    assert [{name: json.loads(text) for name, text in each["data"].items()} for each in maps] == [
        {f"aos-operator-{name}.json": dashboard} for name, dashboard in load().items()
    ]
    for each in maps:
        assert each["metadata"]["namespace"] == "ops"
        assert each["metadata"]["labels"]["grafana_dashboard"] == "1"


def test_dashboards_can_be_placed_for_another_sidecar_or_left_out(render):
    first, *_ = dashboard_maps(render, namespace="grafana", labels={"a": "b"}, annotations={"folder": "AOS"})
    assert first["metadata"]["namespace"] == "grafana"
    assert first["metadata"]["labels"]["a"] == "b"
    assert first["metadata"]["annotations"] == {"folder": "AOS"}
    assert dashboard_maps(render, enabled=False) == []


@pytest.mark.parametrize("kind", ["ServiceMonitor", "PrometheusRule"])
def test_by_default_nothing_needs_the_prometheus_operator(render, kind):
    assert render(kind) == []


def test_the_monitor_scrapes_the_metrics_service_as_the_job_that_the_rules_expect(render):
    [monitor] = render("ServiceMonitor", serviceMonitor={"enabled": True, "labels": {"release": "stack"}})
    wanted = monitor["spec"]["selector"]["matchLabels"].items()
    [service] = [each for each in render("Service") if wanted <= each["metadata"]["labels"].items()]
    assert service["metadata"]["name"] == "bench-metrics"
    assert service["metadata"]["labels"][monitor["spec"]["jobLabel"]] == "aos-operator"
    [port] = service["spec"]["ports"]
    assert monitor["spec"]["endpoints"] == [{"port": port["name"], "interval": "5s", "honorLabels": True}]
    assert monitor["metadata"]["labels"]["release"] == "stack"


def test_the_rule_object_holds_the_rule_file(render):
    [rule] = render("PrometheusRule", prometheusRule={"enabled": True, "labels": {"release": "stack"}})
    assert rule["spec"] == yaml.safe_load((CHART / "files/rules.yaml").read_text())
    assert rule["metadata"]["labels"]["release"] == "stack"
