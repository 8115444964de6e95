"""The configuration files and command lines of the embedded cluster's programs and its pod network."""

import json
from pathlib import Path
from typing import Any

from aos_operator.embedded import flags
from aos_operator.embedded.addresses import (
    CLUSTER_DOMAIN,
    DNS_SERVICE_ADDRESS,
    POD_SUBNET,
    RESOLVER_ADDRESS,
    SERVICE_SUBNET,
    Endpoints,
)
from aos_operator.host.home import Home
from aos_operator.images.names import PAUSE_IMAGE

CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
# Twice the number at which a sandbox's supervisor kills a fork bomb, and far below a host's usual 32,768.
POD_PID_LIMIT = 8192


def files(home: Home, endpoints: Endpoints, cni_folder: Path) -> dict[Path, str]:
    return {
        home.node / "containerd.toml": containerd(home, cni_folder),
        _pod_network_file(home): json.dumps(pod_network(has_egress=False), indent=2),
        resolver_file(home): f"nameserver {RESOLVER_ADDRESS}\n",
        home.node / "kubelet.json": json.dumps(kubelet(home, endpoints), indent=2),
    }


def resolver_file(home: Home) -> Path:
    return home.node / "resolv.conf"


def write_pod_network(home: Home, *, has_egress: bool) -> None:
    """Rewrite the CNI configuration. containerd notices, and applies it to pods created afterwards."""
    # Write the draft in the same folder, because containerd misses a file moved in from another.
    draft = _pod_network_file(home).with_suffix(".new")
    draft.write_text(json.dumps(pod_network(has_egress=has_egress), indent=2))
    draft.replace(_pod_network_file(home))


def _pod_network_file(home: Home) -> Path:
    return home.node / "cni" / "pods.conflist"


def commands(home: Home, endpoints: Endpoints) -> dict[str, list[str]]:
    kubelet_options = {
        "config": home.node / "kubelet.json",
        "kubeconfig": home.pki / "kubelet.conf",
        "node-ip": endpoints.address,
    }
    proxy_options = {
        "kubeconfig": home.pki / "kube-proxy.conf",
        "proxy-mode": "iptables",
        "cluster-cidr": POD_SUBNET,
        "healthz-bind-address": "127.0.0.1:10256",
        "iptables-localhost-nodeports": "false",
        # Zero leaves each of these as the host has it.
        "conntrack-max-per-core": 0,
        "conntrack-tcp-timeout-established": "0s",
        "conntrack-tcp-timeout-close-wait": "0s",
        "oom-score-adj": 0,
    }
    return {
        "etcd": flags.etcd(home.program("etcd"), home, endpoints),
        "kube-apiserver": flags.api_server(home.program("kube-apiserver"), home, endpoints, with_node=True),
        "kube-controller-manager": flags.controller_manager(home),
        "kube-scheduler": flags.scheduler(home),
        "containerd": flags.command_line(Path("containerd"), {"config": home.node / "containerd.toml"}),
        "kubelet": flags.command_line(home.program("kubelet"), kubelet_options),
        "kube-proxy": flags.command_line(home.program("kube-proxy"), proxy_options),
    }


def containerd(home: Home, cni_folder: Path) -> str:
    def quoted(path: Path) -> str:
        return json.dumps(str(path), ensure_ascii=False)

    # Version 2 is the one format that containerd 1.6, 1.7 and 2 all read.
    return f"""\
version = 2
root = {quoted(home.containerd)}
# This plugin would create /opt/containerd on the host.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[debug]
level = "warn"

[grpc]
address = "{CONTAINERD_SOCKET}"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
# Lowering oom_score_adj needs CAP_SYS_RESOURCE, and the kernel would then kill the host's programs first.
restrict_oom_score_adj = true
# containerd's AppArmor profile would be loaded into the host's kernel.
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = {quoted(cni_folder)}
conf_dir = {quoted(home.node / "cni")}
"""


def pod_network(*, has_egress: bool) -> dict[str, Any]:
    # Without egress, a pod has routes only to other pods and to Services.
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": str(POD_SUBNET)}]],
        "routes": [{"dst": "0.0.0.0/0" if has_egress else str(SERVICE_SUBNET)}],
    }
    # With a bridge, Services would need br_netfilter loaded on the host. ptp routes instead.
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}


def kubelet(home: Home, endpoints: Endpoints) -> dict[str, Any]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": endpoints.address,
        "readOnlyPort": 0,
        "healthzPort": 0,
        "tlsCertFile": str(home.pki / "kubelet.crt"),
        "tlsPrivateKeyFile": str(home.pki / "kubelet.key"),
        "authentication": {
            "anonymous": {"enabled": False},
            "x509": {"clientCAFile": str(home.pki / "ca.crt")},
        },
        "authorization": {"mode": "Webhook"},
        "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
        "volumePluginDir": str(home.node / "volume-plugins"),
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        # Lets the kubelet run when it may not raise its own limits or read the kernel's log.
        "featureGates": {"KubeletInUserNamespace": True, "ImageVolume": True},
        "resolvConf": str(resolver_file(home)),
        "clusterDNS": [str(DNS_SERVICE_ADDRESS)],
        "clusterDomain": CLUSTER_DOMAIN,
        "maxPods": 250,
        "podPidsLimit": POD_PID_LIMIT,
        "kubeAPIQPS": flags.API_QPS,
        "kubeAPIBurst": flags.API_BURST,
        # Never garbage-collect images, because no registry has them to pull again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi", "nodefs.available": "100Mi"},
        "evictionPressureTransitionPeriod": "30s",
        # How soon an overfull emptyDir is noticed. The default is one to two minutes.
        "volumeStatsAggPeriod": "10s",
    }
