"""Creates the certificates and kubeconfigs of the embedded control plane and its nodes."""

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

from aos_operator.embedded.addresses import API_SERVICE_ADDRESS, Endpoints
from aos_operator.embedded.node import prometheus
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.host.home import Home

_LIFETIME = timedelta(days=3650)
# A virtual machine's clock is often set back just after boot.
_BACKDATE = timedelta(days=1)

CONTEXT = "aos-embedded"
_ADMINISTRATORS = "system:masters"
_SERVICE_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc")


@dataclass(frozen=True)
class Identity:
    """A private key and its certificate."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def authority(cls, name: str) -> Self:
        """Create a self-signed certificate authority."""
        key = _new_key()
        subject = _x509_name(name, None)
        return cls(
            key, _certificate_builder(subject, subject, key, is_authority=True).sign(key, hashes.SHA256())
        )

    @classmethod
    def from_pem(cls, key_pem: bytes, certificate_pem: bytes) -> Self:
        key = load_pem_private_key(key_pem, password=None)
        certificate = x509.load_pem_x509_certificate(certificate_pem)
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
            raise ValueError("the key does not belong to the certificate")
        return cls(key, certificate)

    def issue(self, user: str, *, group: str | None = None, hosts: Sequence[str] = ()) -> "Identity":
        """Issue a client certificate signed by this authority.

        With `hosts`, it is also a server certificate.
        """
        key = _new_key()
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
        builder = _certificate_builder(
            _x509_name(user, group), self.certificate.subject, key, is_authority=False
        )
        if hosts:
            uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
            builder = builder.add_extension(
                x509.SubjectAlternativeName(map(_subject_alt_name, hosts)), critical=False
            )
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        builder = builder.add_extension(issuer, critical=False)
        builder = builder.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        return Identity(key, builder.sign(self.key, hashes.SHA256()))

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(Encoding.PEM)


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _x509_name(user: str, group: str | None) -> x509.Name:
    groups = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)] if group else []
    return x509.Name([*groups, x509.NameAttribute(NameOID.COMMON_NAME, user)])


def _subject_alt_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certificate_builder(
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
    # Python 3.13 and later reject a chain that lacks any of these extensions.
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


def write(home: Home, endpoints: Endpoints) -> None:
    """Write the keys and kubeconfigs of the admin and of every component but the kubelets."""
    home.pki.mkdir(mode=0o700, parents=True, exist_ok=True)
    authority = _load_or_create_ca(home)
    # etcd has a separate CA, so that no client certificate of the API server gives access to it.
    etcd_authority = Identity.authority("aos-etcd")
    api_hosts = [endpoints.address, str(API_SERVICE_ADDRESS), *_SERVICE_NAMES]
    _write_private(home.pki / "etcd-ca.crt", etcd_authority.certificate_pem)
    for name, identity in {
        "ca": authority,
        "etcd": etcd_authority.issue("etcd", hosts=["127.0.0.1"]),
        "etcd-client": etcd_authority.issue("kube-apiserver"),
        "apiserver": authority.issue("kube-apiserver", hosts=api_hosts),
        "kubelet-client": authority.issue("kube-apiserver", group=_ADMINISTRATORS),
        "service-accounts": Identity.authority("aos-service-accounts"),
    }.items():
        _write_private(home.pki / f"{name}.key", identity.key_pem)
        _write_private(home.pki / f"{name}.crt", identity.certificate_pem)

    for component, identity in {
        "kube-proxy": authority.issue("system:kube-proxy"),
        "kube-scheduler": authority.issue("system:kube-scheduler"),
        # All controllers share one identity, which saves creating a service account for each at start.
        "kube-controller-manager": authority.issue("kube-controller-manager", group=_ADMINISTRATORS),
    }.items():
        _write_private(home.pki / f"{component}.conf", _kubeconfig(endpoints, authority, identity))

    discovery = authority.issue(prometheus.USER)
    _write_private(home.pki / f"{prometheus.USER}.pem", discovery.key_pem + discovery.certificate_pem)

    admin = authority.issue("admin", group=_ADMINISTRATORS)
    _write_private(home.pki / "admin.pem", admin.key_pem + admin.certificate_pem)
    _write_private(home.kubeconfig, _kubeconfig(endpoints, authority, admin))


def write_for_kubelet(layout: NodeLayout, endpoints: Endpoints) -> None:
    authority = _load_or_create_ca(layout.home)
    server = authority.issue(layout.name, hosts=[layout.address(endpoints)])
    client = authority.issue(f"system:node:{layout.name}", group="system:nodes")
    _write_private(layout.kubelet_credential("key"), server.key_pem)
    _write_private(layout.kubelet_credential("crt"), server.certificate_pem)
    _write_private(layout.kubelet_credential("conf"), _kubeconfig(endpoints, authority, client))


def _load_or_create_ca(home: Home) -> Identity:
    """Reuse the CA between starts, so that a client that has loaded the kubeconfig keeps working."""
    try:
        return Identity.from_pem((home.pki / "ca.key").read_bytes(), (home.pki / "ca.crt").read_bytes())
    except (FileNotFoundError, ValueError):
        return Identity.authority("aos-cluster")


def _kubeconfig(endpoints: Endpoints, authority: Identity, user: Identity) -> bytes:
    def encode(pem: bytes) -> str:
        return base64.b64encode(pem).decode()

    cluster = {"server": endpoints.api_url, "certificate-authority-data": encode(authority.certificate_pem)}
    login = {
        "client-certificate-data": encode(user.certificate_pem),
        "client-key-data": encode(user.key_pem),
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
