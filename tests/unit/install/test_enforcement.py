"""What `install` and `doctor` say about a cluster that may not enforce NetworkPolicies."""

import pytest

from aos_operator.doctor.cluster_checks import FixContext, check_network
from aos_operator.doctor.finding import Level
from aos_operator.install.enforcement import has_known_plugin


def node(provider="", labels=None, version="v1.34.0"):
    status = {"nodeInfo": {"kubeletVersion": version}}
    return {"metadata": {"labels": labels or {}}, "spec": {"providerID": provider}, "status": status}


def daemon_set(name, image="image", args=(), pods=1):
    pod = {"spec": {"containers": [{"image": image, "args": list(args)}]}}
    return {"metadata": {"name": name}, "spec": {"template": pod}, "status": {"desiredNumberScheduled": pods}}


KIND, MINIKUBE = node("kind://docker/kind/kind-control-plane"), node(labels={"minikube.k8s.io/name": "a"})
EKS, GKE = node("aws:///eu-west-1a/i-1"), node("gce://project/zone/node")
OLD_KINDNET, KINDNET = (daemon_set("kindnet", f"kindest/kindnetd:v{it}-abc") for it in (20240513, 20240813))


@pytest.mark.parametrize(
    ("on", "plugin", "expected"),
    [
        (KIND, OLD_KINDNET, False),
        (KIND, KINDNET, True),
        (MINIKUBE, KINDNET, False),
        (MINIKUBE, daemon_set("calico-node"), True),
        (EKS, daemon_set("aws-node", args=["--enable-network-policy=false"]), False),
        (EKS, daemon_set("aws-node", args=["--enable-network-policy=true"]), True),
        (GKE, daemon_set("calico-node", pods=0), False),
        (GKE, daemon_set("anetd"), True),
        (node(), daemon_set("kube-flannel-ds"), False),
        (node(), daemon_set("kube-network-policies"), True),
        (node(version="v1.34.0+k3s1"), daemon_set("svclb-traefik"), True),
    ],
)
def test_which_plugins_are_known_to_enforce(on, plugin, expected):
    assert has_known_plugin([plugin], [on]) is expected


@pytest.mark.parametrize("is_required", [False, True])
@pytest.mark.parametrize(
    ("on", "words"),
    [(KIND, "kind 0.24"), (MINIKUBE, "--cni calico"), (EKS, "vpc-cni"), (GKE, "gcloud"), (node(), "Cilium")],
)
def test_doctor_names_the_platforms_fix_and_an_opt_out_only_if_the_chart_has_one(on, words, is_required):
    context = FixContext("aosctl install", "", "default")
    found = check_network([], [on], is_required=is_required, may_enforce=False, fix_context=context)
    assert (found.level, words in found.fix, "kube-network-policies" in found.fix) == (
        Level.WARNING,
        True,
        True,
    )
    assert ("requireEnforcement: false" in found.fix) != is_required
