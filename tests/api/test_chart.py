"""The chart's lint and schema, and what a real API server makes of what it renders."""

import json
import subprocess

import pytest
import yaml

from aos_operator.controller.settings import VARIABLE, Settings
from aos_operator.embedded.credentials import Identity
from aos_operator.outbound import route
from tests.runs import ROOT

EVERYTHING = {
    "replicas": 2,
    "namespaces": ["default", "kube-public"],
    "image": {"pullSecrets": ["pull"]},
    "store": {"s3": {"bucket": "123", "credentialsSecret": "keys"}},
    "network": {
        "requireEnforcement": True,
        "closedRanges": ["34.118.224.0/20"],
        "proxy": {"url": "http://proxy.example:3128", "credentialsSecret": "proxy"},
        "caBundle": Identity.authority("test").certificate_pem.decode(),
    },
    "nodeSelector": {"pool": "1"},
    "tolerations": [{"operator": "Exists"}],
    "priorityClassName": "high",
    "serviceAccountAnnotations": {"a": "b"},
}


@pytest.fixture
def helm(control_plane, tmp_path):
    def run(verb, values):
        (tmp_path / "values.json").write_text(json.dumps(values))
        program = control_plane.kubectl.with_name("helm")
        command = [program, *verb, ROOT / "helm", "-n", "default", "--values", tmp_path / "values.json"]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=120, env={"HOME": str(tmp_path)}
        )

    return run


def rendered(helm, values):
    done = helm(["template", "aos"], values)
    assert done.returncode == 0, done.stderr
    return list(filter(None, yaml.safe_load_all(done.stdout)))


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_it_lints_the_server_takes_it_and_the_operator_reads_its_settings(helm, kubectl, values):
    assert helm(["lint", "--strict"], values).returncode == 0
    objects = rendered(helm, values)
    flags = ["--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict"]
    for namespace in {it["metadata"].get("namespace", "default") for it in objects}:
        its = (it for it in objects if it["metadata"].get("namespace", "default") == namespace)
        kubectl.within(namespace).apply(*its, flags=flags)

    (operator,) = (it for it in objects if (it["kind"], it["metadata"]["name"]) == ("Deployment", "aos"))
    pod = operator["spec"]["template"]
    env = {it["name"]: it.get("value") for it in pod["spec"]["containers"][0]["env"]}
    settings = Settings.model_validate_json(env[VARIABLE])
    assert settings.namespaces == values.get("namespaces", [])
    assert "ghcr.io" in settings.registries.allowed_hosts
    assert env.keys() - {VARIABLE} == (set(route.VARIABLES) if values else set())
    assert env.get(route.CA_VARIABLE, "").strip() == settings.network.ca_bundle
    assert env.get(route.PROXY_VARIABLE, "") == settings.network.proxy.url
    assert settings.operator_labels.items() <= pod["metadata"]["labels"].items()
    (canary,) = (it for it in objects if (it["kind"], it["metadata"]["name"]) == ("Service", "aos-canary"))
    assert canary["spec"]["selector"] == settings.canary_labels


def test_listed_namespaces_leave_no_cluster_wide_right(helm):
    bindings = [it for it in rendered(helm, EVERYTHING) if it["kind"].endswith("RoleBinding")]
    assert {it["kind"] for it in bindings} == {"RoleBinding"}
    assert [it["metadata"].get("namespace") for it in bindings] == [*EVERYTHING["namespaces"], None]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replicas": 2}, "two operators cannot share a volume"),
        ({"replica": 2}, "'replica' not allowed"),
        ({"store": {"size": "10GB"}}, "/store/size"),
        ({"store": {"s3": {"bucket": "s3://evals"}}}, "/store/s3/bucket"),
        ({"proctor": {"resources": {"limits": {"cpu": None}}}}, "/proctor/resources/limits"),
    ],
)
def test_wrong_values_are_refused_by_name(helm, values, words):
    done = helm(["template", "aos"], values)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("network", "words"),
    [
        ({"proxy": {"url": "http://me:hunter2@proxy:3128"}}, "credentialsSecret"),
        ({"caBundle": "ca.pem"}, "--set-file"),
        ({"caBundle": "-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----\nhunter2"}, "no key"),
    ],
)
def test_a_secret_or_a_path_in_the_network_values_is_refused_and_not_shown(helm, network, words):
    done = helm(["template", "aos"], {"network": network})
    assert done.returncode != 0
    assert words in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
