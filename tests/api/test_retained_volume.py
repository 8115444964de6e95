"""Deleting the operator's namespace, with Kubernetes' own controllers and its hostPath provisioner."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from aos_operator.embedded.control_plane import standalone
from tests.api.test_install_and_doctor import DEFAULT_CLASS, KIND_NODE, Site
from tests.kubectl import eventually
from tests.runs import ROOT

CONTROLLERS = "namespace,persistentvolume-binder,pvc-protection,pv-protection"

pytestmark = pytest.mark.slow


@pytest.fixture
def site(tmp_path):
    with standalone(tmp_path / "plane") as plane:
        site = Site(plane, tmp_path)
        site.kubectl.apply(DEFAULT_CLASS | {"provisioner": "kubernetes.io/host-path"}, KIND_NODE)
        command = [
            plane.kubectl.resolve().with_name("kube-controller-manager"),
            *(f"--kubeconfig={plane.kubeconfig}", f"--controllers={CONTROLLERS}", "--secure-port=0"),
            *("--enable-hostpath-provisioner", "--leader-elect=false", "--pvclaimbinder-sync-period=2s"),
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, env={}) as controllers:
            try:
                yield site
            finally:
                controllers.kill()
        for volume in site.kubectl.items("pv"):
            shutil.rmtree(volume["spec"]["hostPath"]["path"], ignore_errors=True)


def helm_install(site, *options):
    command = [site.programs.folder / "helm", "upgrade", "--install", "aos-operator", ROOT / "helm", *options]
    command += [f"--kubeconfig={site.kubeconfig}", "--namespace=aos-system", "--create-namespace"]
    environment = {"HOME": str(site.folder)}
    return subprocess.run(command, capture_output=True, text=True, timeout=180, env=environment)


def result_file(site):
    def bound_volume():
        claim = site.kubectl.within("aos-system").get("pvc", "aos-operator-store")
        return claim["status"]["phase"] == "Bound" and claim["spec"]["volumeName"]

    volume = site.kubectl.get("pv", eventually(bound_volume, "the claim to be bound"))
    return Path(volume["spec"]["hostPath"]["path"], "result")


def store_a_result_and_delete_the_namespace(site):
    (result := result_file(site)).write_text("42")
    site.kubectl("delete", "namespace", "aos-system")
    eventually(lambda: '"Bound"' not in json.dumps(site.kubectl.items("pv")), "the volume to be released")
    assert [it["spec"]["persistentVolumeReclaimPolicy"] for it in site.kubectl.items("pv")] == ["Retain"]
    assert result.exists()


def test_helm_keeps_the_volume_and_says_how_to_use_it_again(site):
    for _ in ("install", "upgrade"):  # smaller than the default size, which the next installation has
        assert (done := helm_install(site, "--set=store.size=900Mi")).returncode == 0, done.stderr
    assert site.kubectl.get("storageclass", "aos-operator-retained-standard")["reclaimPolicy"] == "Retain"
    store_a_result_and_delete_the_namespace(site)

    refusal = helm_install(site)
    assert refusal.returncode == 1
    site.kubectl(*shlex.split(re.search("`kubectl (patch .*?)`", refusal.stderr)[1]))
    for _ in ("install", "upgrade", "upgrade"):
        assert (done := helm_install(site)).returncode == 0, done.stderr
        assert result_file(site).read_text() == "42"
        claim = site.kubectl.within("aos-system").get("pvc", "aos-operator-store")
        assert claim["spec"]["resources"]["requests"] == claim["status"]["capacity"] == {"storage": "900Mi"}
    assert "resize" in helm_install(site, "--set=store.size=20Gi").stderr  # A new size is not ignored.


def test_aosctl_keeps_a_volume_of_any_class_and_uses_it_again(site):
    assert helm_install(site, "--set=store.storageClassName=standard").returncode == 0
    result_file(site)
    assert "persistentVolumeReclaimPolicy" in site.findings()["store"]["fix"]
    site.install()
    store_a_result_and_delete_the_namespace(site)

    assert "holds an earlier installation's results" in site.install().stderr
    assert result_file(site).read_text() == "42"
