"""Derives the TLS keys for the link between the operator and one pod's proctor.

Both ends' keys come from the installation's secret and the pod's name. So the operator stores nothing per pod
and reads no Secret, and one pod's key is useless at another. The pod's spec holds only the proctor's key, so
reading the spec does not let anyone impersonate the operator.
"""

import hmac
import ssl
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from aos_operator.protocol.messages import IDENTITY_VARIABLE, PEER_VARIABLE, tls_context
from aos_operator.protocol.pod_layout import SUPERVISOR_TOKEN_VARIABLE

# Fixed dates keep a certificate the same each time it is derived, whatever the nodes' clocks say.
_VALIDITY = (datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC))


class PodCredentials:
    def __init__(self, secret: bytes, namespace: str, pod: str) -> None:
        self._proctor_key, self._proctor_certificate = _derive(secret, "proctor", f"{namespace}/{pod}")
        self._operator_key, self._operator_certificate = _derive(secret, "operator", f"{namespace}/{pod}")
        self.supervisor_token = hmac.digest(secret, f"supervisor:{namespace}/{pod}".encode(), "sha256").hex()

    def proctor_environment(self) -> dict[str, str]:
        return {
            SUPERVISOR_TOKEN_VARIABLE: self.supervisor_token,
            IDENTITY_VARIABLE: self._proctor_key + self._proctor_certificate,
            PEER_VARIABLE: self._operator_certificate,
        }

    def operator_context(self) -> ssl.SSLContext:
        # The ssl module loads a key only from a file.
        with tempfile.NamedTemporaryFile("w") as identity:
            identity.write(self._operator_key + self._operator_certificate)
            identity.flush()
            return tls_context(
                server=False, identity=Path(identity.name), peer_certificate=self._proctor_certificate
            )


def _derive(secret: bytes, role: str, pod: str) -> tuple[str, str]:
    """Return a private key and its self-signed certificate, as PEM."""
    key = Ed25519PrivateKey.from_private_bytes(hmac.digest(secret, f"{role}:{pod}".encode(), "sha256"))
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, role)])
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *_VALIDITY).sign(key, None)
    return (
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
        certificate.public_bytes(Encoding.PEM).decode(),
    )
