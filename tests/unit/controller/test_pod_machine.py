"""The two pods of a Pod machine, and the order in which such pairs are placed."""

import asyncio
import copy
import json

import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.controller.pods import pairing
from aos_operator.controller.pods.admission import invalidating_change
from aos_operator.controller.pods.containers import pristine_container
from aos_operator.controller.pods.manifest import PodNetwork, machine_pod_manifest, pod_manifest
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.sandboxes import MAX_POD_CONTAINERS, agent_sandbox
from tests.runs import run, task
from tests.unit.controller.settings import LINK, SETTINGS
from tests.waiting import settle

MACHINE = {"sharing": "Pod", "cpu": "2", "memory": "1Gi", "memoryOverrun": "Kill"}
MODEL = {"name": "m", "url": "https://host/v1", "keySecretRef": {"name": "the-key", "key": "key"}}
AGENT = {"kind": "command", "command": "true", "image": "bundle:1"}
NETWORK = PodNetwork("label", {}, "")
PLAN = validate_manifest(
    run(tasks=[task("a", image="a:1"), task("b", image="b:1")], machine=MACHINE, agent=AGENT, model=MODEL)
)


def machine_pod(*tasks, **options):
    sandbox = agent_sandbox(PLAN, tasks, 60, **options)
    return machine_pod_manifest({"labels": {}}, PLAN.spec, sandbox, SETTINGS, "token", NETWORK, "10.0.0.9")


def test_the_pod_has_the_limits_and_its_containers_have_none_alone_as_in_a_stream():
    size = {"cpu": "2", "memory": "1Gi"}
    for pod in (machine_pod("a"), machine_pod("a", "b", is_managed=True)):
        assert pod["spec"]["resources"] == {"requests": size, "limits": size}
        containers = pod["spec"]["initContainers"] + pod["spec"]["containers"]
        assert "cpu" not in json.dumps([it["resources"] for it in containers])
    images = [it["image"] for it in pod["spec"]["containers"]]
    assert images == ["operator:1", "a:1", "b:1", "registry.example/sandbox:1"]


@pytest.mark.parametrize(
    ("tasks", "cpu", "memory"), [(1, "100m", "192Mi"), (5, "200m", "208Mi"), (100, "500m", "512Mi")]
)
def test_a_proctor_reserves_more_for_each_task_up_to_its_limits(tasks, cpu, memory):
    sandbox = agent_sandbox(PLAN, ["a"] * tasks, 60)
    (proctor,) = pod_manifest({"labels": {}}, PLAN.spec, sandbox, SETTINGS, LINK, NETWORK, None)["spec"][
        "containers"
    ]
    assert proctor["resources"]["requests"] == {"cpu": cpu, "memory": memory}


def test_the_key_stays_in_the_proctors_pod_and_each_container_has_its_own_token():
    proctor = pod_manifest(
        {"labels": {}}, PLAN.spec, agent_sandbox(PLAN, "ab", 60), SETTINGS, LINK, NETWORK, None
    )
    assert [it["name"] for it in proctor["spec"]["containers"]] == ["proctor"]
    assert "the-key" in json.dumps(proctor)
    pod = machine_pod("a", "b")
    assert "the-key" not in json.dumps(pod)
    variables = [it for container in pod["spec"]["containers"][1:] for it in container["env"]]
    assert len({it["value"] for it in variables if it["name"] == "AOS_SUPERVISOR_TOKEN"} - {"token"}) == 2


def test_a_pristine_container_is_like_its_own_tasks():
    pristine = pristine_container(machine_pod("a", "b"), "task-1-b", "pristine", "secret")
    assert pristine["image"] == "b:1"
    assert [it["name"] for it in pristine["volumeMounts"]] == ["shared", "bundle", "shm-task-1-b"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda spec: spec.pop("resources"), "PodLimitsIgnored"),
        (lambda spec: spec["resources"]["limits"].pop("cpu"), "PodAltered"),
        (lambda spec: spec["containers"][1]["resources"]["limits"].update(memory="64Mi"), "PodAltered"),
        (lambda spec: spec["containers"][1]["resources"]["requests"].update(cpu="10m"), None),
    ],
)
def test_a_machine_whose_limits_admission_has_changed_is_not_used(change, reason):
    requested = machine_pod("a")
    admitted = copy.deepcopy(requested)
    change(admitted["spec"])
    found = invalidating_change(requested, admitted, agent_sandbox(PLAN, "a", 60))
    assert (found and found.code) == reason


def test_a_workload_with_too_many_containers_is_refused():
    tasks = [task(f"t{number}") for number in range(MAX_POD_CONTAINERS)]
    validate_manifest(run(tasks=tasks, machine=MACHINE))
    with pytest.raises(InvalidInputError, match=f"needs {MAX_POD_CONTAINERS + 1} containers"):
        validate_manifest(run(tasks=tasks, machine=MACHINE, agent=AGENT, policies=[{"kind": "Agent"}]))


def test_proctors_wait_for_machines_only_in_proportion_to_those_placed(monkeypatch):
    async def play():
        queue, started, holders = pairing.PairingQueue(), [], {}

        async def place(name, has_yielded):
            async with queue.turn(name, has_yielded=has_yielded):
                started.append(name)
                await asyncio.Event().wait()

        async def join(names, has_yielded=False):
            """Returns those whose turn has come since the last call."""
            for name in names:
                if name in holders:
                    holders[name].cancel()
                    await asyncio.wait([holders[name]])
                holders[name] = asyncio.create_task(place(name, has_yielded))
            await settle()
            return "".join(started.pop(0) for _ in list(started))

        assert await join("abcd") == "a"
        with queue.placed(), queue.placed():
            assert await join("") == "b"
            assert not any(map(queue.must_yield, "ab"))
            # Those that lack capacity do not keep the others from trying.
            assert await join("") == "cd"
        assert [queue.must_yield(it) for it in "ab"] == [False, True]
        assert await join("b", has_yielded=True) == ""
        monkeypatch.setattr(pairing, "MAX_TURN_SECONDS", 0)
        assert queue.must_yield("a")
        assert await join("a", has_yielded=True) == "b"

    asyncio.run(play())


def test_only_a_machine_with_a_desktop_gets_its_tools_and_has_the_display_reserved():
    plan = validate_manifest(run(tasks=[task("plain"), task("seen", desktop={})], machine=MACHINE))
    for tasks in (["plain"], ["plain", "seen"]):
        sandbox = agent_sandbox(plan, tasks, 60)
        pod = machine_pod_manifest({"labels": {}}, plan.spec, sandbox, SETTINGS, "token", NETWORK, "10.0.0.9")
        installer = pod["spec"]["containers"][0]
        assert ("--reserve" in installer["command"]) == ("seen" in tasks)
        assert ("/aos/bin/cua" in installer["lifecycle"]["postStart"]["exec"]["command"]) == ("seen" in tasks)
