"""What the installation's proxy opens to a run's pods, and what they are told of it."""

import pytest
from pydantic import ValidationError

from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.controller.network.egress import egress_of, proxy_problems
from aos_operator.controller.network.lookup import Resolved
from aos_operator.controller.network.own_addresses import OwnAddresses
from aos_operator.controller.pods.manifest import PodNetwork, pod_manifest
from aos_operator.controller.settings import NetworkSettings
from aos_operator.outbound import relay, route
from aos_operator.planning.egress import CLOSED, PUBLIC
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.sandboxes import agent_sandbox
from aos_operator.protocol.messages import PROXY_CHECK_VARIABLE
from tests.runs import run
from tests.unit.controller.settings import LINK, SETTINGS
from tests.unit.controller.test_network import CANARY, egress_for, keyed, reaches

HOSTED, IN_CLUSTER = "https://api.example.com/v1", "https://vllm.models.svc/v1"
RESOLVED = {"proxy.corp": Resolved(("10.9.9.9",)), "vllm.models.svc": Resolved(("10.1.1.1",))}
ALLOWED = {"allow": [{"host": "proxy.corp", "ports": [3128]}]}


def settings(secret="login", **more):
    proxy = {"url": "http://proxy.corp:3128", "credentialsSecret": secret, "noProxy": [".svc"]}
    network = NetworkSettings.model_validate(SETTINGS.network.to_json() | {"proxy": proxy} | more)
    return SETTINGS.model_copy(update={"network": network})


def manifest(url, network):
    return run(agent={"kind": "command", "command": "true"}, model=keyed(url), network=network)


def spec(url, **network):
    return parse_spec(RunSpec, manifest(url, network)["spec"])


def variables(url, **network):
    """Of the proctor and of the sandbox."""
    plan = validate_manifest(manifest(url, network))
    sandbox = agent_sandbox(plan, ["a"], 60)
    pod = pod_manifest({"labels": {}}, plan.spec, sandbox, settings(), LINK, PodNetwork("", {}), None)
    return [{it["name"]: it for it in container["env"]} for container in pod["spec"]["containers"]]


def test_the_proxy_is_opened_on_its_port_in_place_of_the_endpoint_and_only_to_a_run_that_needs_it():
    hosted, local = (
        egress_of(spec(url, mode="ModelOnly"), CLOSED, settings(), RESOLVED, {}, [], OwnAddresses())
        for url in (HOSTED, IN_CLUSTER)
    )
    assert [reaches(hosted, "10.9.9.9", port) for port in (3128, 22)] == [True, False]
    assert hosted.pinned == {"proxy.corp": ("10.9.9.9",)}
    assert (reaches(local, "10.9.9.9", 3128), reaches(local, "10.1.1.1", 443)) == (False, True)


def test_a_keyless_endpoint_behind_the_proxy_is_closed_and_needs_no_relay():
    found = RESOLVED | {"api.example.com": Resolved(("203.0.113.1",))}
    it = egress_for({"model": {"name": "m", "url": HOSTED}}, PUBLIC, found, settings=settings())
    targets = [("10.9.9.9", 3128), ("203.0.113.1", 443), (CANARY, relay.PORT)]
    assert [reaches(it, *one) for one in targets] == [True, False, False]


@pytest.mark.parametrize(
    ("url", "secret", "network", "is_rejected"),
    [
        (HOSTED, "", {"mode": "ModelOnly"}, True),
        (HOSTED, "", {}, True),
        (HOSTED, "", {"allow": [{"host": "proxy.corp", "ports": [80]}]}, True),
        (HOSTED, "", ALLOWED, False),
        (HOSTED, "login", {"mode": "ModelOnly"}, False),
        (IN_CLUSTER, "", {"mode": "ModelOnly"}, False),
    ],
)
def test_a_proxy_that_an_agent_could_use_must_be_allowed_by_the_run(url, secret, network, is_rejected):
    problems = proxy_problems(spec(url, **network), settings(secret).network.proxy)
    assert [it.reason for it in problems] == ["ProxyOpenToSandbox"] * is_rejected


def test_only_the_proctor_gets_the_proxy_and_its_credentials_by_reference():
    proctor, sandbox = variables(HOSTED, mode="ModelOnly")
    assert proctor[route.PASSWORD_VARIABLE]["valueFrom"] == {
        "secretKeyRef": {"name": "login", "key": "password"}
    }
    assert proctor[PROXY_CHECK_VARIABLE]["value"] == "api.example.com:443"
    assert PROXY_CHECK_VARIABLE not in variables(HOSTED, **ALLOWED)[0]
    assert not [name for name in (*sandbox, *variables(IN_CLUSTER)[0]) if "PROXY" in name.upper()]


def test_a_damaged_ca_bundle_is_rejected_by_name():
    with pytest.raises(ValidationError, match="caBundle must hold certificates"):
        settings(caBundle="-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----")
