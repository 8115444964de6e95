"""The command lines of etcd, the API server, the controller manager and the scheduler."""

from collections.abc import Mapping
from pathlib import Path

from aos_operator.embedded.addresses import SERVICE_SUBNET, Endpoints
from aos_operator.host.home import Home
from aos_operator.images.containerd import can_mount_images

# The default rate limits, 20 to 50 requests a second, would slow down a burst of pods.
API_QPS = 200
API_BURST = 400

_SINGLE_INSTANCE_OPTIONS = {
    "leader-elect": "false",
    "secure-port": 0,
    "kube-api-qps": API_QPS,
    "kube-api-burst": API_BURST,
}


def command_line(program: Path, options: Mapping[str, object]) -> list[str]:
    return [str(program), *(f"--{name}={value}" for name, value in options.items())]


def etcd(program: Path, home: Home, endpoints: Endpoints) -> list[str]:
    peer_url = f"https://127.0.0.1:{endpoints.etcd_peer_port}"
    tls = {
        "cert-file": home.pki / "etcd.crt",
        "key-file": home.pki / "etcd.key",
        "trusted-ca-file": home.pki / "etcd-ca.crt",
        "client-cert-auth": "true",
    }
    options = {
        "data-dir": home.node / "etcd",
        "listen-client-urls": endpoints.etcd_url,
        "advertise-client-urls": endpoints.etcd_url,
        "listen-peer-urls": peer_url,
        "initial-advertise-peer-urls": peer_url,
        "initial-cluster": f"default={peer_url}",
        **tls,
        **{f"peer-{name}": value for name, value in tls.items()},
        # The cluster's objects are discarded after a crash of the host anyway.
        "unsafe-no-fsync": "true",
        # Without progress notices, this etcd version makes a watch with no resourceVersion fail with 504
        # after 3 s. Such a watch waits for the next notice. At 250ms, they cost an idle cluster 0.17 cores.
        "experimental-watch-progress-notify-interval": "1s",
        "logger": "zap",
        "log-level": "warn",
    }
    return command_line(program, options)


def api_server(program: Path, home: Home, endpoints: Endpoints, *, with_node: bool) -> list[str]:
    options: dict[str, object] = {
        "bind-address": endpoints.address,
        "advertise-address": endpoints.address,
        "secure-port": endpoints.api_port,
        "tls-cert-file": home.pki / "apiserver.crt",
        "tls-private-key-file": home.pki / "apiserver.key",
        "client-ca-file": home.pki / "ca.crt",
        "anonymous-auth": "false",
        "authorization-mode": "Node,RBAC",
        "etcd-servers": endpoints.etcd_url,
        "etcd-cafile": home.pki / "etcd-ca.crt",
        "etcd-certfile": home.pki / "etcd-client.crt",
        "etcd-keyfile": home.pki / "etcd-client.key",
        "service-cluster-ip-range": SERVICE_SUBNET,
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": home.pki / "service-accounts.crt",
        "service-account-signing-key-file": home.pki / "service-accounts.key",
        "profiling": "false",
    }
    if with_node:
        options |= {
            "enable-admission-plugins": "NodeRestriction",
            # The node has no route to Services, so a webhook is called at its pod.
            "enable-aggregator-routing": "true",
            "kubelet-preferred-address-types": "InternalIP",
            "kubelet-certificate-authority": home.pki / "ca.crt",
            "kubelet-client-certificate": home.pki / "kubelet-client.crt",
            "kubelet-client-key": home.pki / "kubelet-client.key",
            "feature-gates": f"ImageVolume={str(can_mount_images()).lower()}",
        }
    else:
        options |= {
            # No controller creates the default service account, without which every pod would be rejected.
            "disable-admission-plugins": "ServiceAccount",
            # A loopback address is not allowed as the endpoint of a Service.
            "endpoint-reconciler-type": "none",
        }
    return command_line(program, options)


def controller_manager(home: Home) -> list[str]:
    options = {
        **_SINGLE_INSTANCE_OPTIONS,
        "kubeconfig": home.pki / "kube-controller-manager.conf",
        "root-ca-file": home.pki / "ca.crt",
        "service-account-private-key-file": home.pki / "service-accounts.key",
        # The default is a folder that it would create on the host.
        "flex-volume-plugin-dir": home.node / "volume-plugins",
    }
    return command_line(home.program("kube-controller-manager"), options)


def scheduler(home: Home) -> list[str]:
    options = {**_SINGLE_INSTANCE_OPTIONS, "kubeconfig": home.pki / "kube-scheduler.conf"}
    return command_line(home.program("kube-scheduler"), options)
