"""The gateway and the judge through the real relay to a scripted model that has no key, and DNS's faults."""

import asyncio
import json
import socket
import ssl
import threading
from contextlib import ExitStack, contextmanager

import pytest

from aos_operator.embedded.credentials import Identity
from aos_operator.outbound import relay, route
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway import probe, upstream
from aos_operator.proctor.grading.child_process import run_module
from aos_operator.protocol.messages import ModelSettings
from tests.kubectl import eventually
from tests.stand_ins import timed_model
from tests.unit.test_outbound import KEY, QUESTION, by_gateway

SIGNING_KEY = b"the relay's key"
HOST = "model.invalid"  # only the relay knows where it is


@contextmanager
def relaying(key_path, listener):
    """Yields the function that tells the relay to stop, and its thread."""
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    thread = threading.Thread(
        target=loop.run_until_complete, args=[relay.RelayServer(key_path).serve(listener, stop)]
    )
    thread.start()
    try:
        yield lambda: loop.call_soon_threadsafe(stop.set), thread
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()


@pytest.fixture(params=["http", "https"])
def scheme(request):
    return request.param


@pytest.fixture
def model(scheme, tmp_path, monkeypatch):
    server = timed_model.Server(("127.0.0.1", 0), KEY)
    if scheme == "https":
        authority = Identity.authority("CA")
        identity = authority.issue("server", hosts=[HOST])
        (tmp_path / "server.pem").write_bytes(identity.key_pem + identity.certificate_pem)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(tmp_path / "server.pem")
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        monkeypatch.setenv(route.CA_VARIABLE, authority.certificate_pem.decode())
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


class Scene:
    def __init__(self, scheme, model, tmp_path, monkeypatch, stack):
        self.url, self.model_port = f"{scheme}://{HOST}:8000/v1", model.server_port
        self.key_path, self._monkeypatch, self._stack = tmp_path / "key", monkeypatch, stack
        self.key_path.write_bytes(SIGNING_KEY)
        self.listener = stack.enter_context(socket.socket())
        self.listener.bind(("127.0.0.1", 0))
        self.address = self.listener.getsockname()
        monkeypatch.setattr(relay, "may_connect_to", lambda it: it == "127.0.0.1")
        self.give_ticket("127.0.0.1", model.server_port)

    def give_ticket(self, host, port):
        tickets = {(HOST, 8000): relay.ticket_for(SIGNING_KEY, host, port)}
        for name, value in route.relay_environment(f"http://127.0.0.1:{self.address[1]}", tickets).items():
            self._monkeypatch.setenv(name, value)

    def start(self):
        self.listener.listen()
        self.stop, self.thread = self._stack.enter_context(relaying(self.key_path, self.listener))

    def send(self, target, ticket, body=b""):
        connection = self._stack.enter_context(socket.create_connection(self.address, timeout=30))
        head = f"{target} HTTP/1.1\r\nProxy-Authorization: Bearer {ticket}\r\nx-api-key: {KEY}\r\n"
        connection.sendall(f"{head}Connection: close\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
        return self._stack.enter_context(connection.makefile("rb"))


@pytest.fixture
def idle(scheme, model, tmp_path, monkeypatch):
    with ExitStack() as stack:
        yield Scene(scheme, model, tmp_path, monkeypatch, stack)


@pytest.fixture
def scene(idle):
    idle.start()
    return idle


plain = pytest.mark.parametrize("scheme", ["http"])


def test_the_endpoint_gets_the_gateways_request_unchanged_and_without_the_ticket(scene, model):
    assert by_gateway(scene.url) == 200
    path, headers, body = model.last_request
    assert (path, headers["Host"], body) == ("/v1/chat/completions", f"{HOST}:8000", QUESTION)
    assert headers["Proxy-Authorization"] is None


def test_the_process_that_makes_the_checks_can_ask_a_judge_through_the_relay(scene, tmp_path, monkeypatch):
    (tmp_path / "ask_the_judge.py").write_text(
        "from aos_operator.outbound.route import pool_for\n"
        f"print(pool_for({scene.url!r}).request('GET', {scene.url!r}, timeout=30).status)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert asyncio.run(run_module("ask_the_judge", timeout=60)) == b"200\n"


@plain
def test_the_relay_serves_nobody_without_a_ticket_that_the_operator_signed(scene, model):
    target = f"127.0.0.1:{model.server_port}"
    for_another_port = relay.ticket_for(SIGNING_KEY, "127.0.0.1", 1).replace("/1/", f"/{model.server_port}/")
    for ticket in (
        "",
        "a/b/c",
        "é/1/é",
        for_another_port,
        relay.ticket_for(b"", "127.0.0.1", model.server_port),
    ):
        for request in (f"CONNECT {target}", f"GET http://{target}/v1"):
            assert scene.send(request, ticket).readline().split()[1] == b"407"


@plain
def test_a_ticket_leads_to_its_own_endpoint_whatever_the_request_names(scene, model):
    ticket = relay.ticket_for(SIGNING_KEY, "127.0.0.1", model.server_port)
    assert b" 200 " in scene.send("POST http://127.0.0.1:1/v1/messages", ticket, QUESTION).read()
    assert model.last_request[2] == QUESTION


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "::1", "0.0.0.0", "169.254.169.254", "::ffff:169.254.169.254", "fd00:ec2::254"]
)
def test_no_ticket_leads_to_the_relays_own_pod_or_its_nodes_metadata(address):
    assert (relay.may_connect_to(address), relay.may_connect_to("10.0.0.1")) == (False, True)


@plain
def test_idle_connections_are_dropped_oldest_first_and_do_not_keep_a_proctor_out(scene, monkeypatch):
    monkeypatch.setattr(relay, "MAX_WAITING_PER_POD", 2)
    monkeypatch.setattr(relay, "MAX_HEAD_SECONDS", 600)
    with ExitStack() as stack:
        oldest, _ = (stack.enter_context(socket.create_connection(scene.address, timeout=30)) for _ in "ab")
        assert by_gateway(scene.url) == 200
        assert oldest.recv(1) == b""


@plain
def test_a_relay_that_is_told_to_stop_takes_no_more_and_ends_the_answer_in_flight(scene, model):
    ticket = relay.ticket_for(SIGNING_KEY, "127.0.0.1", model.server_port)
    slow = json.dumps({"model": timed_model.MODEL, "stream": True, "script": {"first": 1}}).encode()
    answer = scene.send(f"POST {scene.url}/chat/completions", ticket, slow)
    assert b" 200 " in answer.readline()
    scene.stop()
    eventually(lambda: scene.listener.fileno() < 0, "the relay to stop listening")
    assert b"[DONE]" in answer.read()
    eventually(lambda: not scene.thread.is_alive(), "the relay to end")


def test_the_gateway_waits_for_a_relay_that_is_being_replaced(idle, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(upstream, "CONNECT_TIMEOUT_SECONDS", 0.2)
        assert "the relay cannot be reached" in by_gateway(idle.url)
    (timer := threading.Timer(0.5, idle.start)).start()
    assert by_gateway(idle.url) == 200
    timer.join()


def probe_failure(url, monkeypatch):
    async def run():
        settings = ModelSettings("m", "OpenAI", url, "Authorization", None, ("chat/completions",))
        client = upstream.Upstream(settings, "")
        try:
            await probe.Probe(settings, client).require_healthy()
        finally:
            await client.close()

    monkeypatch.setattr(probe, "_STARTUP_RETRY_SECONDS", 0)
    with pytest.raises(InterruptedTrialError) as raised:
        asyncio.run(run())
    return raised.value.cause, str(raised.value)


def test_a_wrong_port_behind_the_relay_is_refused_as_it_is_without_one(scene, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        scene.give_ticket(*closed.getsockname())
        cause, message = probe_failure(scene.url, monkeypatch)
    assert cause == "ModelRefused"
    assert f"no answer from {scene.url}: the relay: " in message


@pytest.mark.parametrize("is_relayed", [False, True])
@pytest.mark.parametrize(
    ("code", "expected", "words"),
    [
        (socket.EAI_AGAIN, "DnsUnavailable", "network.dns"),
        (socket.EAI_NONAME, "ModelRefused", "correct the name"),
    ],
)
def test_a_failed_look_up_is_dnss_fault_unless_dns_said_that_the_name_is_wrong(
    scene, monkeypatch, is_relayed, code, expected, words
):
    def look_up(*_, **__):
        raise socket.gaierror(code, "failed")

    scene.give_ticket(HOST, 8000)
    if not is_relayed:
        monkeypatch.delenv(route.RELAY_VARIABLE)
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    cause, message = probe_failure(scene.url, monkeypatch)
    assert (cause, words in message) == (expected, True)
