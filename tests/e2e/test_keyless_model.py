"""A model with no key on real pods: only the gateway reaches it, through the relay."""

import pytest

from aos_operator.stream.events import Turn
from tests.e2e.bench import WAIT_AT_GATE
from tests.e2e.test_model import stream
from tests.stand_ins import timed_model_pod

CANARY = "deployment/aos-operator-canary"
CANARY_PODS = ("pods", "--selector=app.kubernetes.io/name=aos-operator-canary")


@pytest.fixture
def model(bench):
    return timed_model_pod.start(bench.kubectl, key="")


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
