"""A model with no key on real pods: only the gateway reaches it, through the relay."""

import json

import pytest

from aos_operator.embedded import egress
from aos_operator.embedded.node import control
from aos_operator.outbound import relay
from aos_operator.outbound.route import RELAY_VARIABLE
from aos_operator.stream.events import Started, Turn
from tests.e2e.small_internet import ANOTHER_PUBLIC, KEYLESS_PORT, NAME, PUBLIC
from tests.e2e.test_grading import checked
from tests.e2e.test_internet import egress_enabled
from tests.e2e.test_model import stream
from tests.kubectl import eventually
from tests.runs import alone
from tests.stand_ins import server_pod, timed_model, timed_model_pod

CANARY = "deployment/aos-operator-canary"
CANARY_PODS = ("pods", "--selector=app.kubernetes.io/name=aos-operator-canary")


@pytest.fixture
def model(bench):
    return timed_model_pod.start(bench.kubectl, key="")


def judged_task(work="true"):
    gif = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
    question = [{"name": "looks", "judge": {"path": "a.gif", "question": "Is it blank?"}}]
    return checked("a", f"{work}\necho {gif} | base64 -d > a.gif", question)


@pytest.mark.parametrize(
    ("host", "sharing"),
    [pytest.param("service", "Quota", marks=pytest.mark.smoke), ("address", "Container"), ("service", "Pod")],
)
def test_an_agent_reaches_the_model_only_through_the_gateway(bench, model, host, sharing):
    pod = bench.kubectl.get("pod", server_pod.NAME)["status"]["podIP"]
    server_pod.expose(bench.kubectl, server_pod.PORT)
    service = bench.kubectl.get("service", server_pod.NAME)["spec"]["clusterIP"]
    canary = bench.system.get("service", "aos-operator-canary")["spec"]["clusterIP"]
    script = f"""
def status_of(host, port, target):
    try:
        connection = http.client.HTTPConnection(host, port, timeout=30)
        connection.request("GET", target)
        return connection.getresponse().status
    except OSError:
        return "closed"
print(ask()[0], *(status_of(it, {server_pod.PORT}, "/direct") for it in {[pod, service]}))
print(status_of({canary!r}, {relay.PORT}, "http://{pod}:{server_pod.PORT}/relayed"))
print({RELAY_VARIABLE!r} in os.environ)
"""
    by_name = {"url": f"http://{server_pod.NAME}:{server_pod.PORT}/v1"} if host == "service" else {}
    status = bench.run(stream(model | by_name, script, sharing=sharing))

    at_relay = "closed" if sharing == "Pod" else "407"
    assert bench.output("a").decode().split() == ["200", "closed", "closed", at_relay, "False"]
    assert status["model"]["turns"] == 1
    assert "GET" not in bench.kubectl("logs", server_pod.NAME)


@pytest.mark.parametrize("role", ["model", "judge"])
def test_a_server_that_ignores_its_key_is_refused_before_the_agent_starts(bench, model, role):
    keyed = model | {"keySecretRef": server_pod.KEY_REF}
    if role == "model":
        bench.kubectl.apply(stream(keyed, "ask()"))
    else:
        agent = {"kind": "command", "command": "true"}
        bench.kubectl.apply(alone(tasks=[judged_task()], agent=agent, grading={"judge": keyed}))
    status = bench.ended()
    assert (status["phase"], bench.events(Started)) == ("Failed", [])
    assert "answers without a key" in status["message"]


def look_at(host, port):
    connect = f"import socket; socket.create_connection({(host, port)}, 3)"
    return f'python3 -c "{connect}" 2>/dev/null && echo open || echo closed'


def test_a_judge_is_closed_to_the_sandbox_and_open_to_the_proctor(bench, model):
    pod = bench.kubectl.get("pod", server_pod.NAME)["status"]["podIP"]
    tasks = [judged_task(look_at(pod, server_pod.PORT))]
    bench.kubectl.apply(alone(tasks=tasks, grading={"judge": model}, retries=0))
    bench.ended()
    assert bench.output("a") == b"closed\n"
    assert "POST /v1/chat/completions" in bench.kubectl("logs", server_pod.NAME)


@pytest.mark.alone
def test_a_model_at_a_public_address_is_closed_while_other_public_addresses_are_open(bench, home):
    if egress.is_enabled(control.find(home)):
        pytest.fail("the cluster has real internet access: run `aosctl cluster up --no-internet` first")
    model = {"name": timed_model.MODEL, "url": f"http://{NAME}:{KEYLESS_PORT}/v1"}
    looks = "\n".join(look_at(it, KEYLESS_PORT) for it in (NAME, PUBLIC, ANOTHER_PUBLIC))
    with egress_enabled(home, operator=True):
        bench.run(stream(model, f"print(ask()[0]); os.system({looks!r})"))
    assert bench.output("a").split() == [b"200", b"closed", b"closed", b"open"]


def delete_relays_in_mid_turn(bench, model, *options):
    """Runs an agent that gives up at its first error, and returns the errors of its first try's turns."""
    bench.kubectl.apply(stream(model, "if ask(first=8)[0] == ask()[0] == 200: solve()"))
    counts = f"/api/v1/namespaces/{bench.kubectl.namespace}/pods/{server_pod.NAME}:{server_pod.PORT}/proxy/"
    # The first request is the proctor's probe.
    eventually(lambda: json.loads(bench.kubectl("get", "--raw", counts))["requests"] == 2, "the agent's turn")
    bench.system("delete", *CANARY_PODS, "--timeout=120s", *options)
    bench.system("rollout", "status", CANARY, "--timeout=120s")
    bench.succeeded()
    assert bench.outcomes() == {"a": ("Completed", 1)}
    return [it.error for it in bench.events(Turn, retry=0)]


@pytest.mark.alone
def test_evicting_every_relay_breaks_no_turn(bench, model):
    assert delete_relays_in_mid_turn(bench, model) == ["", ""]
    assert bench.trial()["status"]["retry"] == 0


@pytest.mark.alone
def test_killing_every_relay_costs_a_try_and_no_score(bench, model):
    assert "no answer from" in delete_relays_in_mid_turn(bench, model, "--grace-period=1")[0]
    assert bench.trial()["status"]["retry"] > 0
