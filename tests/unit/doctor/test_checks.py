import json
import threading
from ipaddress import IPv4Address
from pathlib import Path

import pytest
import yaml

from aos_operator import __version__
from aos_operator.doctor import cluster_checks, diagnosis, host
from aos_operator.doctor.finding import Finding, Level
from aos_operator.install.operators import Operator
from tests.runs import ROOT

FIX_CONTEXT = cluster_checks.FixContext("aosctl install --context c", " --context c", "team")
PROCTOR = {
    "requests": {"ephemeral-storage": "16Mi"},
    "limits": {"cpu": "500m", "memory": "512Mi", "ephemeral-storage": "8Gi"},
}


def operator(image="example.com/mine:1", version=__version__, **settings):
    container = {"image": image, "env": [{"name": "AOS_OPERATOR_SETTINGS", "value": json.dumps(settings)}]}
    metadata = {"name": "aos-operator", "namespace": "ns", "labels": {"app.kubernetes.io/version": version}}
    return Operator({"metadata": metadata, "spec": {"template": {"spec": {"containers": [container]}}}})


@pytest.mark.parametrize(
    ("exempt", "level"),
    [
        ("", Level.WARNING),
        ("a.example,10.0.0.0/8", Level.WARNING),
        ("a, 198.19.0.0/16", Level.OK),
        ("*", Level.OK),
    ],
)
def test_the_node_must_bypass_the_proxy(exempt, level):
    environment = {"https_proxy": "http://me:secret@proxy.example", "no_proxy": exempt}
    finding = host.check_proxy(environment, IPv4Address("198.19.213.2"))
    assert finding.level is level
    assert "secret" not in repr(finding)


def test_only_what_aosctl_cannot_fix_blocks_a_host():
    assert host.check_packages(["runc"], has_apt=True).level is Level.OK
    assert host.check_packages(["runc"], has_apt=False).level is Level.BLOCKS
    assert host.check_root(is_root=False, has_sudo=True).level is Level.OK
    assert host.check_root(is_root=False, has_sudo=False).level is Level.BLOCKS
    assert host.check_disk(Path("/a"), 2 * 10**9, is_set_up=True).level is Level.OK
    assert "Free 2.0 GB more" in host.check_disk(Path("/a"), 2 * 10**9, is_set_up=False).fix
    assert host.check_file_system(Path("/a"), "nfs", ["nfs"]).level is Level.BLOCKS


@pytest.mark.parametrize(("found", "level"), [("v1.30.2-eks-1", Level.OK), ("v1.9.11", Level.BLOCKS)])
def test_versions_are_compared_as_numbers(found, level):
    assert cluster_checks.check_version(found, ">=1.30.0-0").level is level


@pytest.mark.parametrize(
    ("installed", "level"),
    [
        (operator(), Level.OK),
        (operator(version="0.0.1"), Level.WARNING),
        (operator(f"r.example/operator:src-{'a' * 12}-amd64"), Level.OK),
        (operator(f"r.example/operator:src-{'b' * 12}-amd64"), Level.WARNING),
    ],
)
def test_an_operator_built_from_other_sources_is_detected(installed, level):
    assert cluster_checks.check_build(installed, installed.deployment, "a" * 64, FIX_CONTEXT).level is level


def test_the_fix_for_an_unwatched_namespace_keeps_the_others():
    finding = cluster_checks.check_watching([operator(namespaces=["a", "b"])], FIX_CONTEXT)
    assert finding.fix == "aosctl install --context c --set 'namespaces={a,b,team}'"
    assert cluster_checks.check_watching([operator()], FIX_CONTEXT).level is Level.OK
    assert (
        cluster_checks.check_watching([operator(), operator(namespaces=["team"])], FIX_CONTEXT).level
        is Level.BLOCKS
    )


@pytest.mark.parametrize(
    ("states", "level"),
    [
        (["True"], Level.OK),
        (["True", "Unknown"], Level.WARNING),
        (["False"], Level.BLOCKS),
        ([], Level.BLOCKS),
    ],
)
def test_nodes_block_only_if_none_is_ready(states, level):
    nodes = [
        {"metadata": {"name": "n"}, "status": {"conditions": [{"type": "Ready", "status": it}]}}
        for it in states
    ]
    assert cluster_checks.check_nodes(nodes, FIX_CONTEXT).level is level


@pytest.mark.parametrize(
    ("rule", "level"),
    [
        ({"default": {"cpu": "1"}}, Level.OK),
        ({"max": {"memory": "256Mi"}}, Level.BLOCKS),
        ({"min": {"cpu": "1"}}, Level.BLOCKS),
        ({"type": "Pod", "min": {"cpu": "1"}}, Level.WARNING),
        ({"max": {"cpu": "2"}}, Level.WARNING),
        ({"max": {"ephemeral-storage": "10Gi"}}, Level.WARNING),
        ({"maxLimitRequestRatio": {"cpu": "1"}}, Level.OK),
        ({"maxLimitRequestRatio": {"ephemeral-storage": "4"}}, Level.BLOCKS),
        ({"type": "PersistentVolumeClaim", "max": {"storage": "1"}}, Level.OK),
    ],
)
def test_a_limit_range_blocks_only_if_no_run_could_meet_it(rule, level):
    found = {"metadata": {"name": "small"}, "spec": {"limits": [{"type": "Container"} | rule]}}
    assert cluster_checks.check_limit_ranges([found], PROCTOR, "")[0].level is level


@pytest.mark.parametrize(
    ("spec", "used", "level"),
    [
        ({"hard": {"pods": "0"}}, {}, Level.BLOCKS),
        ({"hard": {"pods": "0"}, "scopes": ["BestEffort"]}, {}, Level.OK),
        ({"hard": {"pods": "2"}}, {"pods": "2"}, Level.WARNING),
        ({"hard": {"cpu": "400m"}}, {}, Level.BLOCKS),
        ({"hard": {"limits.memory": "1e12", "services": "0", "requests.nvidia.com/gpu": "0"}}, {}, Level.OK),
        ({"hard": {"limits.ephemeral-storage": "20Gi"}}, {}, Level.WARNING),
    ],
)
def test_a_quota_blocks_only_if_waiting_cannot_help(spec, used, level):
    quota = {"metadata": {"name": "small"}, "spec": spec, "status": {"used": used}}
    assert [it.level for it in cluster_checks.check_quotas([quota], PROCTOR, "")] == [level]


@pytest.mark.parametrize(
    ("oldest_first", "is_required", "level"),
    [
        ([], False, Level.UNKNOWN),
        (["False"], False, Level.WARNING),
        (["False"], True, Level.BLOCKS),
        (["False", "True"], True, Level.WARNING),
        (["False", *["True"] * 5], True, Level.OK),
        (["Unknown"], False, Level.WARNING),
    ],
)
def test_the_latest_runs_decide_the_network_finding(oldest_first, is_required, level):
    runs = [
        {
            "metadata": {"name": f"run-{count}", "creationTimestamp": str(count)},
            "status": {"conditions": [{"type": "NetworkEnforced", "status": status, "reason": "Seen"}]},
        }
        for count, status in enumerate(oldest_first)
    ]
    assert (
        cluster_checks.check_network(
            runs, [], is_required=is_required, may_enforce=True, fix_context=FIX_CONTEXT
        ).level
        is level
    )


def test_a_check_that_hangs_is_abandoned():
    over = threading.Event()

    def hanging():
        over.wait(60)
        yield Finding("late", Level.OK, "")

    found = diagnosis.collect_findings(0.01, hanging())
    over.set()
    assert [(it.check, it.level) for it in found] == [("time", Level.BLOCKS)]


def test_autopilot_needs_the_values_that_are_shipped_for_it():
    def check(node, proctor):
        return cluster_checks.check_autopilot([{"metadata": {"name": node}}], proctor, FIX_CONTEXT)

    shipped = yaml.safe_load((ROOT / "helm/values-autopilot.yaml").read_text())["proctor"]["resources"]
    assert check("gke-team-pool-1", PROCTOR) == []
    (default,), (fitted,) = check("gk3-team-pool-1", PROCTOR), check("gk3-team-pool-1", shipped)
    assert (default.level, default.fix.endswith("helm/values-autopilot.yaml")) == (Level.BLOCKS, True)
    assert (fitted.level, "at most 7Gi" in fitted.fix) == (Level.WARNING, True)
