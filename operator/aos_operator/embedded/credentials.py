"""Writes the certificates and kubeconfigs of a control plane and its node."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from aos_operator.embedded.addresses import API_SERVICE_ADDRESS, NODE_NAME, Endpoints
from aos_operator.embedded.node import prometheus
from aos_operator.host.home import Home

_LIFETIME = timedelta(days=3650)
# A virtual machine's clock is often set back just after boot.
_BACKDATE = timedelta(days=1)


@dataclass(frozen=True)
class Identity:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def authority(cls, name: str) -> Self:
        key = _new_key()
        subject = _name(name, None)
        return cls(key, _draft(subject, subject, key, is_authority=True).sign(key, hashes.SHA256()))

    @classmethod
    def from_pem(cls, key_pem: bytes, certificate_pem: bytes) -> Self:
        key = load_pem_private_key(key_pem, password=None)
        certificate = x509.load_pem_x509_certificate(certificate_pem)
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
            raise ValueError("the key does not belong to the certificate")
        return cls(key, certificate)

    def issue(self, user: str, *, group: str | None = None, hosts: Sequence[str] = ()) -> "Identity":
        """A client's identity, which is also a server's if it has hosts."""
        key = _new_key()
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
        draft = _draft(_name(user, group), self.certificate.subject, key, is_authority=False)
        if hosts:
            uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
            draft = draft.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        draft = draft.add_extension(issuer, critical=False)
        draft = draft.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        return Identity(key, draft.sign(self.key, hashes.SHA256()))

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(Encoding.PEM)


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _name(user: str, group: str | None) -> x509.Name:
    groups = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)] if group else []
    return x509.Name([*groups, x509.NameAttribute(NameOID.COMMON_NAME, user)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, *, is_authority: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    # Python 3.13 and later refuse a chain that lacks any of these extensions.
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _BACKDATE)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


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

    follower = authority.issue(prometheus.USER)
    _write_private(home.pki / f"{prometheus.USER}.pem", follower.key_pem + follower.certificate_pem)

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
