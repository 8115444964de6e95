"""The configuration files and command lines of the embedded cluster's programs and its pod network."""

import json
from pathlib import Path
from typing import Any

from aos_operator.embedded import flags
from aos_operator.embedded.addresses import (
    CLUSTER_DOMAIN,
    DNS_SERVICE_ADDRESS,
    MAX_NODES,
    NODES_SUBNET,
    POD_SUBNET,
    RESOLVER_ADDRESS,
    SERVICE_SUBNET,
    Endpoints,
)
from aos_operator.embedded.node.capacity import Capacity
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.host.home import Home
from aos_operator.images.names import PAUSE_IMAGE

CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
# Twice the number at which a sandbox's supervisor kills a fork bomb, and far below a host's usual 32,768.
POD_PID_LIMIT = 8192
GVISOR_HANDLER = "runsc"


def files(
    layout: NodeLayout, endpoints: Endpoints, cni_folder: Path, *, nodes: int, has_egress: bool
) -> dict[Path, str]:
    return {
        layout.folder / "containerd.toml": containerd(layout, cni_folder),
        _pod_network_file(layout): json.dumps(pod_network(layout, has_egress=has_egress), indent=2),
        resolver_file(layout): f"nameserver {RESOLVER_ADDRESS}\n",
        _kubelet_file(layout): json.dumps(kubelet(layout, endpoints, _reserved(layout, nodes)), indent=2),
    }


def update_kubelet(layout: NodeLayout, endpoints: Endpoints, *, nodes: int) -> bool:
    """Rewrite the kubelet's settings if its share of the host has changed, and return whether it has."""
    file, reserved = _kubelet_file(layout), _reserved(layout, nodes)
    if json.loads(file.read_text()).get("systemReserved", {}) == reserved:
        return False
    file.write_text(json.dumps(kubelet(layout, endpoints, reserved), indent=2))
    return True


def _reserved(layout: NodeLayout, nodes: int) -> dict[str, str]:
    return Capacity.of_host(layout.home.root).reserved_for_others(nodes)


def _kubelet_file(layout: NodeLayout) -> Path:
    return layout.folder / "kubelet.json"


def resolver_file(layout: NodeLayout) -> Path:
    return layout.folder / "resolv.conf"


def runsc_adapter(home: Home) -> Path:
    return home.node / "runsc-adapter.sh"


def write_pod_network(home: Home, *, has_egress: bool) -> None:
    """Rewrite each node's CNI configuration. containerd applies it to pods created afterwards."""
    for layout in (NodeLayout(home, number) for number in range(1, MAX_NODES + 1)):
        if (file := _pod_network_file(layout)).exists():
            # Write the draft in the same folder, because containerd misses a file moved in from another.
            draft = file.with_suffix(".new")
            draft.write_text(json.dumps(pod_network(layout, has_egress=has_egress), indent=2))
            draft.replace(file)


def _pod_network_file(layout: NodeLayout) -> Path:
    return layout.folder / "cni" / "pods.conflist"


def commands(layout: NodeLayout, endpoints: Endpoints) -> dict[str, list[str]]:
    home = layout.home
    kubelet_options = {
        "config": _kubelet_file(layout),
        "kubeconfig": layout.kubelet_credential("conf"),
        "node-ip": layout.address(endpoints),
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
    control_plane = {
        "etcd": flags.etcd(home.program("etcd"), home, endpoints),
        "kube-apiserver": flags.api_server(home.program("kube-apiserver"), home, endpoints, with_node=True),
        "kube-controller-manager": flags.controller_manager(home),
        "kube-scheduler": flags.scheduler(home),
    }
    return {
        **(control_plane if layout.is_first else {}),
        "containerd": flags.command_line(Path("containerd"), {"config": layout.folder / "containerd.toml"}),
        "kubelet": flags.command_line(home.program("kubelet"), kubelet_options),
        "kube-proxy": flags.command_line(home.program("kube-proxy"), proxy_options),
    }


def containerd(layout: NodeLayout, cni_folder: Path) -> str:
    def quoted(path: Path) -> str:
        return json.dumps(str(path), ensure_ascii=False)

    # Version 2 is the one format that containerd 1.6, 1.7 and 2 all read.
    return f"""\
version = 2
root = {quoted(layout.containerd)}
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
conf_dir = {quoted(layout.folder / "cni")}

# containerd 1.6 drops its default runtime when another is named.
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{GVISOR_HANDLER}]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = {quoted(runsc_adapter(layout.home))} }}
"""


def pod_network(layout: NodeLayout, *, has_egress: bool) -> dict[str, Any]:
    # Without egress, a pod has routes only to other pods, to Services, and back to the first node.
    routes = ("0.0.0.0/0",) if has_egress else (POD_SUBNET, SERVICE_SUBNET, NODES_SUBNET)
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": str(layout.pod_subnet)}]],
        "routes": [{"dst": str(route)} for route in routes],
    }
    # With a bridge, Services would need br_netfilter loaded on the host. ptp routes instead.
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}


def kubelet(layout: NodeLayout, endpoints: Endpoints, reserved: dict[str, str]) -> dict[str, Any]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": layout.address(endpoints),
        "readOnlyPort": 0,
        "healthzPort": 0,
        "tlsCertFile": str(layout.kubelet_credential("crt")),
        "tlsPrivateKeyFile": str(layout.kubelet_credential("key")),
        "authentication": {
            "anonymous": {"enabled": False},
            "x509": {"clientCAFile": str(layout.home.pki / "ca.crt")},
        },
        "authorization": {"mode": "Webhook"},
        "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
        "volumePluginDir": str(layout.folder / "volume-plugins"),
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        # Lets the kubelet run when it may not raise its own limits or read the kernel's log.
        "featureGates": {"KubeletInUserNamespace": True, "ImageVolume": True},
        "resolvConf": str(resolver_file(layout)),
        "clusterDNS": [str(DNS_SERVICE_ADDRESS)],
        "clusterDomain": CLUSTER_DOMAIN,
        "systemReserved": reserved,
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
