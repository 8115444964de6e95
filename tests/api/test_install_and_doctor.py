"""On a real API server with no controllers, so nothing becomes Ready. docker and kind are stand-ins."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from kubernetes.aio.config import new_client_from_config
from prometheus_client import CollectorRegistry

from aos_operator.controller.kube.client import Kube
from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.controller.network.own_addresses import OwnAddressCache
from aos_operator.controller.settings import Settings
from aos_operator.embedded.control_plane import standalone
from tests.kubectl import Kubectl
from tests.stand_ins.programs import Programs

DEFAULT_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "example.com/none",
}
KIND_NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": "dev-control-plane"},
    "spec": {"providerID": "kind://docker/dev/dev-control-plane"},
    "status": {"nodeInfo": {"architecture": "arm64", "operatingSystem": "linux"}},
}


class Site:
    def __init__(self, plane, folder):
        self.kubectl = Kubectl(plane.kubectl, plane.kubeconfig)
        self.programs = Programs(folder / "bin")
        self.programs.add("docker", "kind")
        (self.programs.folder / "helm").symlink_to(plane.helm)
        self.kubeconfig, self.folder = plane.kubeconfig, folder

    def aosctl(self, *arguments):
        settings = {
            "PATH": self.programs.folder,
            "KUBECONFIG": self.kubeconfig,
            "XDG_CACHE_HOME": self.folder,
        }
        command = [Path(sys.executable).with_name("aosctl"), *arguments, "--context", "aos-embedded"]
        return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=180)

    def install(self, *arguments):
        return self.aosctl("install", "--timeout=1ms", *arguments)

    def findings(self, *arguments):
        report = json.loads(self.aosctl("doctor", "--output=json", *arguments).stdout)
        return {it["check"]: it for it in report["findings"]}

    def operator(self):
        deployment = self.kubectl.within("aos-system").get("deployment", "aos-operator")
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        return container["image"], json.loads(container["env"][0]["value"])

    def become(self, user):
        self.kubectl("create", "serviceaccount", user)
        self.kubeconfig = self.kubeconfig_of("default", user)

    def kubeconfig_of(self, namespace, account):
        token = self.kubectl.within(namespace)("create", "token", account)
        config = yaml.safe_load(self.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token.strip()}
        (path := self.folder / f"{account}.kubeconfig").write_text(json.dumps(config))
        return path


@pytest.fixture
def site(tmp_path):
    with standalone(tmp_path / "plane") as plane:
        yield Site(plane, tmp_path)


def test_what_cannot_work_is_refused_before_any_build(site):
    registry = ("--registry", "r.example/team")
    for arguments, code, words in [
        ((), 1, "Add --registry"),
        ((*registry, "--set", "replicas=two"), 2, "/replicas"),
        ((*registry, "--set", "namespaces={absent}"), 1, "kubectl create namespace absent"),
        (registry, 1, "no default StorageClass"),
        (("--registry", "team"), 2, "give a host"),
    ]:
        done = site.install(*arguments)
        assert (done.returncode, words in done.stderr) == (code, True), done.stderr
    site.become("newcomer")
    assert "ask the cluster's administrator to install it" in site.install(*registry).stderr
    assert site.programs.calls() == []
    assert site.kubectl.items("crd") == []


@pytest.mark.slow
def test_kind_is_given_images_for_its_nodes_and_an_upgrade_keeps_what_was_given(site, tmp_path):
    site.kubectl.apply(DEFAULT_CLASS, KIND_NODE)
    (tmp_path / "mine.yaml").write_text("logLevel: debug\nmachineClasses: 2\n")
    done = site.install("--values", tmp_path / "mine.yaml", "--set", "machineClasses=1")
    assert (done.returncode, "aos-operator is not ready" in done.stderr) == (1, True), done.stderr

    image, settings = site.operator()
    loads = site.programs.calls("kind", "load", "image-archive", "--name=dev")
    assert [it["archive"] for it in loads] == [image, settings["sandbox"]["defaultImage"]]
    assert {it["provider"] for it in loads} == {"docker"}
    assert ["--platform=linux/arm64" in it["words"] for it in site.programs.calls("docker", "build")] == [
        True
    ] * 2

    site.install("--registry", "r.example/team", "--desktop")
    site.install()
    image, settings = site.operator()
    assert len(site.programs.calls("docker", "push", settings["sandbox"]["desktopImage"])) == 2
    assert image.startswith("r.example/team/operator:src-")
    assert len(site.programs.calls("docker", "push", image)) == 2
    assert (settings["logLevel"], settings["machineClasses"]) == ("debug", 1)


@pytest.mark.slow
def test_the_doctors_fixes_work_and_it_copes_with_having_no_rights(site):
    assert site.findings()["definitions"]["level"] == "blocks"
    site.kubectl.apply(DEFAULT_CLASS, KIND_NODE)
    site.install("--set", "machineClasses=1")
    site.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    site.kubectl("create", "quota", "none", "--hard=pods=0")

    def apply_fix(finding):
        assert finding["level"] in ("blocks", "warning")
        for line in finding["fix"].splitlines():
            site.kubectl(*line.partition("#")[0].split()[1:])

    found = site.findings()
    assert (found["definitions"]["level"], found["quotas"]["level"]) == ("ok", "blocks")
    apply_fix(found["namespace"])
    assert site.findings()["namespace"]["level"] == "ok"

    site.become("newcomer")
    found = site.findings()
    assert {found[check]["level"] for check in ("operator", "nodes", "quotas", "namespace")} == {"unknown"}
    apply_fix(found["rights"])
    apply_fix(found["port-forward"])
    assert site.aosctl("doctor").returncode == 0
    assert site.findings()["port-forward"]["level"] == "ok"


@pytest.mark.slow
def test_the_operator_learns_the_clusters_public_addresses_with_the_charts_rights(site):
    def with_address(name, address):
        status = KIND_NODE["status"] | {"addresses": [{"type": "ExternalIP", "address": address}]}
        return KIND_NODE | {"metadata": {"name": name}, "status": status}

    async def closed_by_operator():
        settings, kubeconfig = site.operator()[1], site.kubeconfig_of("aos-system", "aos-operator")
        async with await new_client_from_config(str(kubeconfig)) as client:
            kube = Kube(client, OperatorMetrics(CollectorRegistry()))
            return (await OwnAddressCache().get(kube, Settings.model_validate(settings))).ranges

    site.kubectl.apply(DEFAULT_CLASS, with_address("first", "203.0.113.1"))
    site.install("--set", "machineClasses=1", "--set", "namespaces={default}")
    assert asyncio.run(closed_by_operator()) == ("203.0.113.1/32",)

    site.kubectl.apply(with_address("second", "203.0.113.9"))
    found = site.findings()["addresses"]
    assert (found["level"], found["message"].endswith("such as 203.0.113.9/32.")) == ("warning", True)

    (site.folder / "all.yaml").write_text("namespaces: []")
    site.install("--values", site.folder / "all.yaml")
    assert asyncio.run(closed_by_operator()) == ("203.0.113.1/32", "203.0.113.9/32")
    canary = site.kubectl.within("aos-system").get("service", "aos-operator-canary")
    assert [it["name"] for it in canary["spec"]["ports"]] == ["allowed", "relay"]
