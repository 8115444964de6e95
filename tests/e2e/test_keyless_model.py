"""A model with no key on real pods: only the gateway reaches it, through the relay."""

import pytest

from aos_operator.embedded import egress
from aos_operator.embedded.node import control
from aos_operator.outbound import relay
from aos_operator.outbound.route import RELAY_VARIABLE
from aos_operator.stream.events import Graded, Turn
from tests.e2e.bench import WAIT_AT_GATE
from tests.e2e.small_internet import NEIGHBOUR, PORT
from tests.e2e.test_grading import checked
from tests.e2e.test_internet import egress_enabled
from tests.e2e.test_model import stream
from tests.runs import alone, task
from tests.stand_ins import server_pod, timed_model_pod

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
        connection = http.client.HTTPConnection(host, port, timeout=3)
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


@pytest.mark.alone
def test_a_judge_at_a_public_address_is_closed_to_the_sandbox_and_open_to_the_proctor(bench, home):
    if egress.is_enabled(control.find(home)):
        pytest.fail("the cluster has real internet access: run `aosctl cluster up --no-internet` first")
    look = f'python3 -c "import socket; socket.create_connection({(NEIGHBOUR, PORT)}, 3)" 2>/dev/null'
    work, judge = (
        f"{look} && echo open || echo closed",
        {"name": "eye", "url": f"http://{NEIGHBOUR}:{PORT}/v1"},
    )
    with egress_enabled(home):
        bench.run(alone("control", tasks=[task("a", work)]))
        bench.kubectl.apply(alone(tasks=[judged_task(work)], grading={"judge": judge}, retries=0))
        bench.ended()
    assert [bench.output("a", run=it) for it in ("control", "run")] == [b"open\n", b"closed\n"]
    # The server there is no model, and answers a POST with this.
    assert "501" in bench.events(Graded)[0].message


@pytest.mark.alone
def test_replacing_every_relay_breaks_no_turn(bench, model):
    script = f"""
os.system({WAIT_AT_GATE!r})
if [ask(first=first)[0] for first in (12, 0)] == [200, 200]:
    solve()
"""
    bench.kubectl.apply(stream(model, script))
    bench.await_phase("a", "Running")
    bench.open_gate()
    # The first turn outlasts the old pods' listeners.
    bench.system("delete", *CANARY_PODS, "--timeout=120s")
    bench.succeeded()
    bench.system("rollout", "status", CANARY, "--timeout=120s")

    assert (bench.outcomes(), bench.trial()["status"]["retry"]) == ({"a": ("Completed", 1)}, 0)
    assert [it.error for it in bench.events(Turn)] == ["", ""]
