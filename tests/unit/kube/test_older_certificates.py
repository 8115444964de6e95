"""A cluster whose certificates have no key identifiers, which Python refuses by default from 3.13."""

import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kubernetes.client import Configuration

from aos_operator.client.operator_pod import OperatorPod
from aos_operator.client.port_forward import ForwardedConnection
from aos_operator.kube.api_server import ApiServer
from aos_operator.kube.errors import ClusterError, RejectedError

PEM = serialization.Encoding.PEM


def certificate(name, extension, key, signer):
    def named(text):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(named("ca"), named(name), key.public_key(), 1, now - day, now + day)
    return builder.add_extension(extension, critical=True).sign(signer, hashes.SHA256()).public_bytes(PEM)


def new_authority(path):
    key = ec.generate_private_key(ec.SECP256R1())
    path.write_bytes(certificate("ca", x509.BasicConstraints(ca=True, path_length=None), key, key))
    return key


class Teapot(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps({"message": "reached"}).encode()
        self.send_response(HTTPStatus.IM_A_TEAPOT)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def settings(tmp_path, monkeypatch):
    def strict_context(**options):
        """Python 3.13's default, on any version."""
        context = default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    default_context = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    monkeypatch.setenv("no_proxy", "*")
    key, names = ec.generate_private_key(ec.SECP256R1()), [x509.DNSName("kubernetes")]
    (tmp_path / "server.pem").write_bytes(
        certificate("server", x509.SubjectAlternativeName(names), key, new_authority(tmp_path / "ca.pem"))
        + key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem")
    with HTTPServer(("127.0.0.1", 0), Teapot) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        settings = Configuration(host=f"https://127.0.0.1:{server.server_port}")
        settings.ssl_ca_cert, settings.tls_server_name = str(tmp_path / "ca.pem"), "kubernetes"
        settings.proxy = None
        yield settings
        server.shutdown()


each_way = pytest.mark.parametrize(
    "ask",
    [
        lambda api: api.call("GET", "/version"),
        lambda api: ForwardedConnection(api, OperatorPod("a", "b"), 1).connect(),
    ],
    ids=["request", "port-forward"],
)


@each_way
def test_it_is_reached(settings, ask):
    with pytest.raises(RejectedError, match="reached"):
        ask(ApiServer(settings))


@each_way
def test_its_name_is_still_verified(settings, ask):
    settings.tls_server_name = "another"
    with pytest.raises((ClusterError, ssl.SSLError), match="Hostname mismatch"):
        ask(ApiServer(settings))


@each_way
def test_its_chain_is_still_verified(settings, ask, tmp_path):
    new_authority(tmp_path / "ca.pem")
    with pytest.raises((ClusterError, ssl.SSLError), match="CERTIFICATE_VERIFY_FAILED"):
        ask(ApiServer(settings))


def test_a_certificate_that_cannot_be_read_is_blamed_on_the_kubeconfig(settings, tmp_path):
    (tmp_path / "ca.pem").write_text("not a certificate")
    with pytest.raises(ClusterError, match="check the kubeconfig"):
        ApiServer(settings)
