"""A run keeps its images while their tags move, and a stream's clock does not wait for pulls."""

import pytest

from aos_operator.api.units import parse_millicores
from aos_operator.client.cluster import Cluster
from aos_operator.client.store import open_store
from aos_operator.embedded.addresses import NODE_NAME
from aos_operator.embedded.node import control
from aos_operator.images.configs import read_configs
from aos_operator.sdk.embedded import load_images
from aos_operator.store.runs import decode_run
from aos_operator.stream.events import Aborted, ClockStarted, LeftOut, SandboxReady, Started
from tests.e2e.bench import WAIT_AT_GATE
from tests.e2e.node_registry import forget_images, node_registry
from tests.e2e.nodes import FIRST, SECOND, ctr_images, several_nodes
from tests.e2e.test_image_config import write_archive
from tests.kubectl import eventually
from tests.runs import SMALL, alone, run, task, workload
from tests.stand_ins.registry import digest_of

PASSED = ("Completed", 1)
# Without pre-warming, each task's pod is made when the task before it has ended.
SEQUENTIAL = {
    "policies": [{"kind": "Sequential"}],
    "isolated": {"enabled": False},
    "machine": SMALL | {"prewarmedPods": 0},
}
SLOW_SECONDS = 8  # over the 5 s that a stream tolerates


@pytest.fixture
def registry(home):
    with node_registry(home) as running:
        yield running


@pytest.fixture
def load(bench, home, tmp_path):
    """Loads an image into the node, with WORD in its variables."""
    names = []

    def loaded(name, word):
        write_archive(home, tmp_path / "image.tar", name, {"Env": ["PATH=/usr/bin:/bin", f"WORD={word}"]})
        load_images([tmp_path / "image.tar"])
        names.append(name)
        return name

    yield loaded
    for name in names:
        forget_images(control.find(home), name)


def expecting(word, name, image, solution="true"):
    return task(name, solution, f'[ "$WORD" = {word} ]', image=image)


def record_from_registry(home, image):
    """Stores the image's record, as aosctl does for a cluster that can pull."""
    with open_store(
        Cluster(control.connect_as_admin(home, control.find(home).endpoints), "default")
    ) as store:
        known = store.known_images([image])
        store.save_images(
            read_configs([image], {}, known.architecture, asks_engines=False).records.values(), known
        )


def stored(bench, name="run"):
    return decode_run((bench.home.store / bench.store_keys(name).run).read_bytes())


@pytest.mark.smoke
def test_a_tag_that_moves_changes_neither_a_run_nor_one_that_reuses_it(bench, home, registry):
    """The operator cannot read this registry, so it goes by the first pod."""
    image = registry.push("app:1", "old")
    index = digest_of(registry.documents["app:1"])
    bench.run(alone(tasks=[expecting("old", "a", image)], retries=0))
    registry.push("app:1", "new")
    forget_images(control.find(home), image)

    isolated, policies = {"from": "run"}, [{"kind": "Sequential"}]
    tasks = [expecting("old", "a", image)]
    bench.run(run("later", tasks, machine=SMALL, isolated=isolated, policies=policies, retries=0))

    assert bench.outcomes("later", setting="stream") == {"a": PASSED}
    assert [it.images for it in bench.events(SandboxReady, "later", setting="stream")] == [{image: index}]
    assert stored(bench).images[image].ran == stored(bench, "later").images[image].ran == index


@pytest.mark.alone
def test_a_node_that_holds_the_tags_older_image_runs_the_registrys(bench, home, registry, load):
    """It runs alone, since another test's load would replace the record."""
    image = load(registry.push("app:1", "new"), "old")
    record_from_registry(home, image)
    bench.run(alone(tasks=[expecting("new", "a", image)], retries=0))
    assert bench.outcomes() == {"a": PASSED}


def test_a_loaded_image_whose_digest_no_node_can_pull_runs_by_its_tag_at_no_cost(bench, home, registry, load):
    """So it is with `kind load`, where only the user can log in to the registry."""
    image = load(registry.push("app:1", "pushed"), "loaded")
    record_from_registry(home, image)
    registry.answer = (404, {}, b"")
    tasks = [expecting("loaded", "a", image)]
    bench.run(run(tasks=tasks, machine=SMALL, policies=[{"kind": "Sequential"}], retries=0))
    assert bench.outcomes(setting="isolated") == bench.outcomes(setting="stream") == {"a": PASSED}


def test_an_image_that_is_replaced_on_the_node_is_never_scored(bench, load):
    image = load(f"localhost/app:{bench.kubectl.namespace}", "old")
    tasks = [task("a", WAIT_AT_GATE, image=image), task("d", image=image)]
    bench.kubectl.apply(run(tasks=tasks, workloads=[workload()], retries=0, **SEQUENTIAL))
    bench.await_phase("a", "Running")
    load(image, "new")
    bench.open_gate(task="a")
    bench.succeeded()
    assert [(it.task, it.reason) for it in bench.events(LeftOut)] == [("d", "ImageChanged")]

    retry_of = {"name": "run", "uid": bench.store_keys().uid}
    bench.kubectl.apply(run("retry", tasks, workloads=[workload()], retryOf=retry_of, **SEQUENTIAL))
    assert f"spec.retryOf: that run had another {image}" in bench.ended("retry")["message"]


@pytest.mark.parametrize("sharing", ["Quota", "Pod"])
def test_a_stream_pulls_every_image_before_its_clock_starts(bench, registry, sharing):
    tasks = [expecting(it, it, registry.push(f"{it}:1", it)) for it in "abc"]
    spec = SEQUENTIAL | {"machine": {"cpu": "500m", "memory": "256Mi", "sharing": sharing}}
    if sharing == "Quota":
        spec = SEQUENTIAL
    bench.run(run(tasks=tasks, workloads=[workload()], retries=0, **spec))

    assert bench.outcomes() == dict.fromkeys("abc", PASSED)
    assert registry.last_request_at < bench.events(ClockStarted)[0].unix_time


def test_a_stream_whose_node_has_its_images_makes_no_pod_to_pull_them(bench, registry):
    tasks = [expecting(it, it, registry.push(f"{it}:1", it)) for it in "ab"]
    node = {"nodeSelector": {"kubernetes.io/hostname": NODE_NAME}}
    with bench.watching_pods() as snapshots:
        bench.run(run(tasks=tasks, workloads=[workload()], attempts=2, parallelism=1, pod=node, **SEQUENTIAL))
    pods = {it["metadata"]["name"]: it for pods in snapshots for it in pods}.values()
    pullers = [it for it in pods if it["spec"]["containers"][0]["name"] == "image-0"]
    assert [it["metadata"]["labels"]["aos-operator.dev/attempt"] for it in pullers] == ["1"]


def test_an_image_that_cannot_be_pulled_costs_only_its_own_task(bench, registry):
    tasks = [*(task(it) for it in "abc"), task("d", image=f"{registry.host}/absent:1")]
    bench.run(run(tasks=tasks, workloads=[workload()], retries=0, **SEQUENTIAL))
    assert [(it.task, it.permanent) for it in bench.events(LeftOut)] == [("d", True)]
    assert [bench.outcomes()[it] for it in "abc"] == [PASSED] * 3


@pytest.mark.parametrize("retries", [0, 1])
def test_a_pull_on_the_clock_costs_a_try_or_a_pair_and_no_score(bench, home, registry, retries):
    image = registry.push("late:1", "late")
    tasks = [task("a", WAIT_AT_GATE), expecting("late", "d", image)]
    node = {"nodeSelector": {"kubernetes.io/hostname": NODE_NAME}}
    bench.kubectl.apply(run(tasks=tasks, workloads=[workload()], retries=retries, pod=node, **SEQUENTIAL))
    bench.await_phase("a", "Running")
    # The node drops the image, as a kubelet does when its disk fills.
    forget_images(control.find(home), registry.host)
    registry.delay_once = SLOW_SECONDS
    bench.open_gate(task="a")
    if retries:
        eventually(lambda: bench.trial()["status"]["retry"] == 1, "the next try")
        assert [it.reason for it in bench.events(Aborted, retry=0)] == ["SlowPull"]
        eventually(lambda: bench.events(Started), "its first agent")
        bench.open_gate(task="a")
    bench.succeeded()
    assert [(it.task, it.reason) for it in bench.events(LeftOut)] == ([] if retries else [("d", "SlowPull")])


@pytest.mark.alone
@pytest.mark.long
def test_on_two_nodes_a_stream_pulls_on_those_that_it_uses_and_on_no_other(bench, home):
    def nodes_used(name, cpu, slots):
        size = {"cpu": f"{cpu}m", "memory": "64Mi"}
        tasks = [task(it, image=registry.push(f"{name}-{it}:1", it), resources=size) for it in "abcd"]
        machine = {"cpu": f"{slots * cpu}m", "memory": "128Mi", "prewarmedPods": 0}
        spec = SEQUENTIAL | {"machine": machine, "policies": [{"kind": "Unbounded"}]}
        bench.run(run(name, tasks, workloads=[workload()], retries=0, **spec))
        assert bench.outcomes(name) == dict.fromkeys("abcd", PASSED)
        assert registry.last_request_at < bench.events(ClockStarted, name)[0].unix_time
        pulled = {it for it in (FIRST, SECOND) if f"/{name}-" in ctr_images(home, it, "list", "--quiet")}
        assert pulled == {it.node for it in bench.events(SandboxReady, name)}
        return len(pulled)

    with several_nodes(home), node_registry(home) as registry:
        assert nodes_used("small", 50, slots=2) == 1
        cpu = parse_millicores(bench.kubectl.get("node", SECOND)["status"]["allocatable"]["cpu"])
        assert nodes_used("large", cpu // 2 + 10, slots=2) == 2
