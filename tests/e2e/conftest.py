"""Each test has a namespace of its own on one real cluster, so tests run side by side."""

import os

import pytest

from aos_operator.embedded import lifecycle
from aos_operator.host import privileges
from aos_operator.host.home import Home
from tests.e2e.bench import Bench
from tests.kubectl import Kubectl


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Spreads the long tests over the first places, so that no worker is left with them at the end.

    It runs after `-m` has deselected tests, which would otherwise close the gaps again.
    """
    long = [item for item in items if item.get_closest_marker("long")]
    for place, item in enumerate(long):
        items.remove(item)
        items.insert(3 * place, item)


@pytest.fixture(scope="session")
def home():
    home = Home.default()
    if reason := privileges.why_unavailable():
        # A green CI must mean that real pods ran.
        give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        give_up(f"real pods cannot run here: {reason}")
    if not lifecycle.is_up(home):
        pytest.fail("the embedded cluster is down: use `make e2e`, or `aosctl cluster up` first")
    return home


@pytest.fixture
def bench(home):
    kubectl = Kubectl(home.kubectl, home.kubeconfig).new_namespace()
    yield Bench(kubectl, home)
    print(kubectl("get", "aos,pods,quota,events", "-o", "wide"))  # shown if the test failed
    kubectl("delete", "benchmarkruns", "--all", "--wait=false")
    kubectl("delete", "namespace", kubectl.namespace, "--wait=false")
