"""Writes the certificates and kubeconfigs of a control plane and its node."""

import base64
import json
from pathlib import Path

from aos_operator.embedded.addresses import API_SERVICE_ADDRESS, NODE_NAME, Endpoints
from aos_operator.embedded.certificates import Identity
from aos_operator.embedded.node import targets
from aos_operator.host.home import Home

CONTEXT = "aos-embedded"
_ADMINISTRATORS = "system:masters"
_SERVICE_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc")


def write(home: Home, endpoints: Endpoints) -> None:
    home.pki.mkdir(mode=0o700, parents=True, exist_ok=True)
    authority = _lasting_authority(home)
    # With an authority of its own, etcd is closed to every client of the API server.
    etcd_authority = Identity.authority("aos-etcd")
    api_hosts = [endpoints.address, str(API_SERVICE_ADDRESS), *_SERVICE_NAMES]
    _write_private(home.pki / "etcd-ca.crt", etcd_authority.certificate_pem)
    for name, identity in {
        "ca": authority,
        "etcd": etcd_authority.issue("etcd", hosts=["127.0.0.1"]),
        "etcd-client": etcd_authority.issue("kube-apiserver"),
        "apiserver": authority.issue("kube-apiserver", hosts=api_hosts),
        "kubelet": authority.issue(NODE_NAME, hosts=[endpoints.address]),
        "kubelet-client": authority.issue("kube-apiserver", group=_ADMINISTRATORS),
        "service-accounts": Identity.authority("aos-service-accounts"),
    }.items():
        _write_private(home.pki / f"{name}.key", identity.key_pem)
        _write_private(home.pki / f"{name}.crt", identity.certificate_pem)

    for component, identity in {
        "kubelet": authority.issue(f"system:node:{NODE_NAME}", group="system:nodes"),
        "kube-proxy": authority.issue("system:kube-proxy"),
        "kube-scheduler": authority.issue("system:kube-scheduler"),
        # One identity for all its controllers saves each a service account and a token at start.
        "kube-controller-manager": authority.issue("kube-controller-manager", group=_ADMINISTRATORS),
    }.items():
        _write_private(home.pki / f"{component}.conf", _kubeconfig(endpoints, authority, identity))

    follower = authority.issue(targets.USER)
    _write_private(home.pki / f"{targets.USER}.pem", follower.key_pem + follower.certificate_pem)

    admin = authority.issue("admin", group=_ADMINISTRATORS)
    _write_private(home.pki / "admin.pem", admin.key_pem + admin.certificate_pem)
    _write_private(home.kubeconfig, _kubeconfig(endpoints, authority, admin))


def _lasting_authority(home: Home) -> Identity:
    """Kept between starts, so that a client which has loaded the kubeconfig goes on working."""
    try:
        return Identity.from_pem((home.pki / "ca.key").read_bytes(), (home.pki / "ca.crt").read_bytes())
    except (FileNotFoundError, ValueError):
        return Identity.authority("aos-cluster")


def _kubeconfig(endpoints: Endpoints, authority: Identity, user: Identity) -> bytes:
    def encoded(pem: bytes) -> str:
        return base64.b64encode(pem).decode()

    cluster = {"server": endpoints.api_url, "certificate-authority-data": encoded(authority.certificate_pem)}
    login = {
        "client-certificate-data": encoded(user.certificate_pem),
        "client-key-data": encoded(user.key_pem),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": CONTEXT, "cluster": cluster}],
        "users": [{"name": CONTEXT, "user": login}],
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        "current-context": CONTEXT,
    }
    return json.dumps(config, indent=2).encode()


def _write_private(path: Path, content: bytes) -> None:
    path.unlink(missing_ok=True)
    path.touch(mode=0o600, exist_ok=False)
    path.write_bytes(content)
