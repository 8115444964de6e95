"""The gateway and the judge through a real CONNECT proxy to a scripted model with a private CA."""

import asyncio
import json
import os
import socket
import ssl

import pytest

from aos_operator.embedded.credentials import Identity
from aos_operator.outbound import route
from aos_operator.outbound.route import pool_for
from aos_operator.proctor import network_check
from aos_operator.proctor.buffers import Spool
from aos_operator.proctor.gateway.upstream import CONNECTION_ERRORS, Upstream
from aos_operator.proctor.grading.child_process import run_module
from aos_operator.protocol.messages import PROXY_CHECK_VARIABLE, ModelSettings
from tests.stand_ins import timed_model
from tests.stand_ins.company_network import HOST, PASSWORD, behind_proxy

KEY = "sk-0123456789abcdef"
URL = f"https://{HOST}/v1"
QUESTION = json.dumps({"model": timed_model.MODEL, "stream": True, "text": "x" * 100_000}).encode()


@pytest.fixture
def model():
    return timed_model.Server(("127.0.0.1", 0), KEY)


@pytest.fixture(params=["http", "https"])
def proxy(request, model, tmp_path, monkeypatch):
    with behind_proxy(model, tmp_path, monkeypatch, request.param) as made:
        yield made


def keep_alive_of(connection):
    is_on = connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    return is_on and connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE)


def by_gateway(url=URL, slow=False):
    """The status, or if `slow` the keep-alive time, or the message of a failure."""

    async def ask():
        upstream = Upstream(ModelSettings("m", "OpenAI", url, "Authorization", None, ()), KEY)
        body = json.dumps(json.loads(QUESTION) | {"script": {"first": 5}}).encode() if slow else QUESTION
        try:
            async with upstream.send("POST", "chat/completions", "", {}, Spool(body)) as answer:
                if slow:
                    return keep_alive_of(answer.connection.transport.get_extra_info("socket"))
                await answer.read()
                return answer.status
        except CONNECTION_ERRORS as error:
            return upstream.describe_failure(error)
        finally:
            await upstream.close()

    return asyncio.run(ask())


def test_the_gateway_uses_the_proxy_and_the_endpoint_never_sees_its_credentials(proxy, model):
    assert by_gateway() == 200
    _, headers, body = model.last_request
    assert (proxy.tunnels, headers["Proxy-Authorization"], body) == ([f"{HOST}:443"], None, QUESTION)
    assert by_gateway(slow=True) == 60


def test_the_judges_pool_uses_the_proxy_and_keeps_its_connection_alive(proxy, model):
    with pool_for(URL, headers={"x-api-key": KEY}, timeout=30) as pool:
        answer = pool.request("POST", f"{URL}/messages", body=QUESTION, preload_content=False)
        with socket.socket(fileno=os.dup(answer.connection.sock.fileno())) as connection:
            assert (answer.status, keep_alive_of(connection)) == (200, 60)
        answer.read()
    assert (proxy.tunnels, model.last_request[1]["Proxy-Authorization"]) == ([f"{HOST}:443"], None)


def test_the_process_that_makes_the_checks_can_ask_a_judge_through_the_proxy(proxy, tmp_path, monkeypatch):
    (tmp_path / "ask_the_judge.py").write_text(
        "from aos_operator.outbound.route import pool_for\n"
        f"print(pool_for({URL!r}).request('GET', {URL!r}, timeout=30).status)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert asyncio.run(run_module("ask_the_judge", timeout=60)) == b"200\n"


def test_an_exempt_endpoint_is_reached_directly_and_needs_the_ca(proxy, model, monkeypatch):
    url = f"https://127.0.0.1:{model.server_port}/v1"
    monkeypatch.setenv(route.NO_PROXY_VARIABLE, ".svc,127.0.0.0/8")
    assert (by_gateway(url), by_gateway(url, slow=True), proxy.tunnels) == (200, 60, [])
    monkeypatch.delenv(route.CA_VARIABLE)
    assert "CERTIFICATE_VERIFY_FAILED" in by_gateway(url)


def test_wrong_credentials_are_reported_and_not_shown(proxy, monkeypatch):
    monkeypatch.setenv(route.USERNAME_VARIABLE, "someone-else")
    token = route.route_to(URL, os.environ).proxy_headers["Proxy-Authorization"].split()[1]
    message = by_gateway()
    assert "407" in message
    assert not any(it in message for it in (PASSWORD, token, "someone-else"))


def test_a_private_ca_is_added_to_the_public_roots(tmp_path, monkeypatch):
    (tmp_path / "roots.pem").write_bytes(Identity.authority("public").certificate_pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
    context = route.tls_context(Identity.authority("private").certificate_pem.decode())
    assert {it["subject"][0][0][1] for it in context.get_ca_certs()} == {"public", "private"}
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.example.com/v1", True),
        ("http://api.example.com/v1", False),
        ("https://vllm.models.svc:8443/v1", False),
        ("https://CORP.example./v1", False),
        ("https://llm.corp.example/v1", False),
        ("https://notcorp.example/v1", True),
        ("https://10.1.2.3/v1", False),
        ("https://[fd00::1]/v1", True),
    ],
)
def test_which_endpoints_go_through_the_proxy(url, expected):
    assert route.is_proxied(url, ["", ".svc", "corp.example", "10.0.0.0/8"]) == expected


def test_no_agent_starts_unless_the_proxy_refuses_a_client_with_no_credentials(proxy, monkeypatch):
    def objection(**changes):
        return asyncio.run(
            network_check.check_proxy(os.environ | {PROXY_CHECK_VARIABLE: f"{HOST}:443"} | changes)
        )

    assert objection() is None
    proxy.authorization = None
    assert objection().cause == "NetworkNotEnforced"
    assert objection(**{PROXY_CHECK_VARIABLE: ""}) is None
    monkeypatch.setattr(network_check, "MAX_WAIT_SECONDS", 0.1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = {route.PROXY_VARIABLE: f"http://127.0.0.1:{closed.getsockname()[1]}"}
        assert objection(**down).cause == "ProxyUnreachable"
