"""Guesses whether a cluster enforces NetworkPolicies, which only a run finds out, and names the fix."""

import re
from collections.abc import Sequence

from aos_operator.install import target
from aos_operator.kube.api_server import Object

DAEMON_SETS = "/apis/apps/v1/daemonsets?limit=500"
NO_PLUGIN = (
    "The cluster has no network plugin that is known to enforce NetworkPolicies. Without one, no agent but"
    " reference and noop starts."
)
_OPT_OUT = "Or accept an open network in each run, with spec.network.requireEnforcement: false."

# By the names of their DaemonSets. anetd is GKE's Dataplane V2.
_PLUGINS = re.compile(
    "calico-node|cilium|anetd|(rke2-)?canal|antrea-agent|kube-router|azure-npm|ovnkube-node"
    "|kube-network-policies.*"
)
_EKS_FLAG = "--enable-network-policy=true"
_KINDNET_BUILD = re.compile(r"kindnetd:v(\d{8})")
_FIRST_ENFORCING_KINDNET = "20240813"  # in kind 0.24

_ANYWHERE = (
    "add kube-network-policies (github.com/kubernetes-sigs/kube-network-policies), which runs beside the"
    " present network plugin, or use Calico or Cilium."
)
_FIXES_BY_PROVIDER = {
    "aws": (
        'On EKS, give the add-on vpc-cni the configuration {"enableNetworkPolicy": "true"}, with'
        " `aws eks update-addon --configuration-values`."
    ),
    "gce": (
        "On GKE, run `gcloud container clusters update` with --update-addons=NetworkPolicy=ENABLED and then"
        " with --enable-network-policy, which replaces the nodes. Dataplane V2 needs neither."
    ),
}


def has_known_plugin(daemon_sets: Sequence[Object], nodes: Sequence[Object]) -> bool:
    is_kind = isinstance(target.detect_local_cluster("", nodes), target.Kind)

    def enforces(daemon_set: Object) -> bool:
        containers = daemon_set["spec"]["template"]["spec"]["containers"]
        builds = (found[1] for it in containers if (found := _KINDNET_BUILD.search(it["image"])))
        # A plugin that is turned off may still have a DaemonSet, which selects no node.
        return bool(daemon_set.get("status", {}).get("desiredNumberScheduled")) and (
            bool(_PLUGINS.fullmatch(daemon_set["metadata"]["name"]))
            or any(_EKS_FLAG in it.get("args", []) for it in containers)
            or (is_kind and any(it >= _FIRST_ENFORCING_KINDNET for it in builds))
        )

    # k3s has one built in.
    versions = (it.get("status", {}).get("nodeInfo", {}).get("kubeletVersion", "") for it in nodes)
    return any(map(enforces, daemon_sets)) or any("+k3s" in it for it in versions)


def how_to_enforce(nodes: Sequence[Object], *, may_opt_out: bool) -> str:
    match target.detect_local_cluster("", nodes):
        case target.Kind():
            own = "Create the cluster with kind 0.24 or later and its own node image, which enforces them."
        case target.Minikube():
            own = "Create the cluster with `minikube start --cni calico`."
        case _:
            providers = (it.get("spec", {}).get("providerID", "").partition(":")[0] for it in nodes)
            own = _FIXES_BY_PROVIDER.get(next(providers, ""), "")
    fixes = [own, f"Or {_ANYWHERE}"] if own else [f"To enforce them, {_ANYWHERE}"]
    return "\n".join(fixes + [_OPT_OUT] * may_opt_out)
