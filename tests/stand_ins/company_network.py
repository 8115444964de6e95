"""Puts a server behind TLS from a private CA and behind a CONNECT proxy, all on loopback."""

import ssl
import threading
from contextlib import contextmanager

from aos_operator.embedded.credentials import Identity
from aos_operator.outbound import route
from tests.stand_ins import connect_proxy

HOST = "provider.invalid"
USERNAME, PASSWORD = "corp\\me", "p@ss:wörd/0123456789"


@contextmanager
def running(server, tls=None):
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def behind_proxy(server, folder, monkeypatch, scheme="http"):
    """Sets the variables that the chart would, and gives the proxy. `server` is then https://HOST."""
    authority = Identity.authority("a company's CA")
    identity = authority.issue("server", hosts=[HOST, "127.0.0.1"])
    (folder / "server.pem").write_bytes(identity.key_pem + identity.certificate_pem)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem")
    proxy = connect_proxy.server(("127.0.0.1", 0), server.server_port, f"{USERNAME}:{PASSWORD}")
    monkeypatch.setenv(route.PROXY_VARIABLE, f"{scheme}://127.0.0.1:{proxy.server_port}")
    monkeypatch.setenv(route.USERNAME_VARIABLE, USERNAME)
    monkeypatch.setenv(route.PASSWORD_VARIABLE, f"{PASSWORD}\n")
    monkeypatch.setenv(route.CA_VARIABLE, f"# Société\n{authority.certificate_pem.decode()}")
    with running(server, tls), running(proxy, tls if scheme == "https" else None):
        yield proxy
