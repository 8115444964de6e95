"""How a run is held to its images, how it asks for its agent's, and what a pull on the clock costs."""

import asyncio
import math

import pytest
from msgspec.structs import replace

from aos_operator.controller.pods.admission import invalidating_change
from aos_operator.controller.pods.containers import policy_container, pristine_container, pull_containers
from aos_operator.controller.pods.images import MAX_UNPROVEN_PULL_SECONDS, RunImages, image_digests
from aos_operator.controller.pods.manifest import PodNetwork, pod_manifest
from aos_operator.controller.run.earlier_images import keep_earlier_images
from aos_operator.controller.run.image_configs import FoundImages
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.pulls import PullDelays, pull_seconds_in, pulled_bytes_in
from aos_operator.planning.design import build_design
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.sandboxes import agent_sandbox
from aos_operator.store.images import ImagePin
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import RUN_FORMAT, StoredRun, decode_run, load_run, save_run
from aos_operator.store.volume import VolumeStore
from aos_operator.suites.task import DEFAULT_IMAGE, DESKTOP_IMAGE, ImageConfig
from tests.runs import ROOT, run, task
from tests.unit.controller.settings import LINK, SETTINGS

APP, BUNDLE = "example.com/app:1", "example.com/agent:1"
OLD, NEW = "sha256:" + "a" * 64, "sha256:" + "b" * 64
PLAN = validate_manifest(run(tasks=[task("a", image=APP)], agent={"kind": "reference", "image": BUNDLE}))
SANDBOX = agent_sandbox(PLAN, "a", 60)
KEYS = RunKeys("team", "run", "1")
STORED = StoredRun(RUN_FORMAT, "1", "", {"metadata": KEYS._asdict()}, build_design(PLAN))


@pytest.fixture
def store(tmp_path):
    asyncio.run(save_run(store := VolumeStore(tmp_path), KEYS, STORED))
    return store


def manifest(sandbox):
    return pod_manifest({"labels": {}}, PLAN.spec, sandbox, SETTINGS, LINK, PodNetwork("label", {}), None)


def pod_of(images, **status):
    pod = manifest(images.pinned(SANDBOX))
    pod["spec"]["nodeName"] = "node"
    return pod | {"status": {"containerStatuses": [{"name": "sandbox"} | status]}}


def check(images, pod):
    change = asyncio.run(images.check(pod, SANDBOX))
    return change and change.code


def failing(images):
    return pod_of(images, state={"waiting": {"message": f"cannot pull {images.reference(APP)}"}})


@pytest.mark.parametrize("image_id", [OLD, f"docker.io/library/import-2025-01-01@{OLD}", f"mirror/app@{OLD}"])
def test_an_image_that_no_registry_serves_goes_by_its_tag_and_may_not_change(store, image_id):
    images = RunImages(store, KEYS, {}, {})
    assert check(images, pod_of(images, imageID=image_id)) is None
    restarted = RunImages(store, KEYS, asyncio.run(load_run(store, KEYS)).images, {})
    assert restarted.reference(APP) == APP
    assert check(restarted, pod_of(restarted, imageID=NEW)) == "ImageChanged"


def test_the_first_pod_pins_the_others_and_one_made_meanwhile_is_replaced(store):
    images = RunImages(store, KEYS, {}, {})
    first, second = (pod_of(images, imageID=f"docker-pullable://example.com/app@{it}") for it in (OLD, NEW))
    assert (check(images, first), check(images, second)) == (None, "PodReplaced")
    # A node may know the same image by the digest of another index.
    third = pod_of(images, imageID=f"example.com/app@{NEW}")
    assert (check(images, third), image_digests(third)) == (None, {APP: OLD})


def test_a_digest_that_is_gone_and_a_tag_that_has_moved_use_up_retries(store):
    images = RunImages(store, KEYS, {APP: ImagePin(APP, OLD, True, OLD)}, {})
    for _ in range(2):
        assert images.fall_back_to_tags(failing(images))
        assert not images.fall_back_to_tags(failing(images))
        assert check(images, pod_of(images, imageID=f"example.com/app@{NEW}")) == "ImageChanged"


def test_a_pod_that_asked_for_the_tag_is_not_replaced_because_its_error_names_the_digest(store):
    images = RunImages(store, KEYS, {APP: ImagePin(APP, OLD, True)}, {})
    assert images.fall_back_to_tags(failing(images))
    assert not images.fall_back_to_tags(pod_of(images, state={"waiting": {"message": f"cannot fetch {OLD}"}}))


@pytest.mark.parametrize(("ran", "limit"), [("", MAX_UNPROVEN_PULL_SECONDS), (OLD, 600)])
def test_an_outage_is_waited_out_for_a_digest_that_has_been_pulled_before(store, ran, limit):
    images = RunImages(store, KEYS, {APP: ImagePin(APP, OLD, True, ran)}, {})
    assert images.pull_limit(failing(images), 600) == limit


def kept(store, now, *earlier):
    found = FoundImages({APP: ImageConfig(user="new")}, {APP: now})
    runs = [replace(STORED, images={APP: it}, image_configs={APP: ImageConfig(user="old")}) for it in earlier]
    (configs, pins), problems = asyncio.run(
        keep_earlier_images(store, found, [("retryOf", it) for it in runs])
    )
    return "refused" if problems else (configs[APP].user, pins[APP].digest_to_pull)


def test_a_run_that_reuses_trials_takes_the_images_that_they_ran(store):
    pushed, pulled = ImagePin(APP, NEW, True), ImagePin(APP, OLD, True, OLD)
    assert kept(store, pushed, pulled) == ("old", OLD)
    assert kept(store, pushed, replace(pulled, ran="")) == ("new", NEW)
    assert kept(store, pushed, pulled, replace(pushed, ran=NEW)) == "refused"
    assert kept(store, ImagePin(APP, NEW), ImagePin(APP, OLD, False, "sha256:id")) == "refused"


def test_a_run_of_the_first_release_is_held_to_what_its_journals_say(tmp_path):
    folder = min((ROOT / "tests/release/0.1.0").rglob("run.json")).parent
    old, store = decode_run((folder / "run.json").read_bytes()), VolumeStore(tmp_path)
    for journal in folder.rglob("journal.jsonl"):
        asyncio.run(
            store.put(
                f"{RunKeys.of(old.resource).folder}/{journal.relative_to(folder)}", journal.read_bytes()
            )
        )
    found = FoundImages({DEFAULT_IMAGE: None}, {DEFAULT_IMAGE: ImagePin(DEFAULT_IMAGE)})
    (_, pins), _ = asyncio.run(keep_earlier_images(store, found, [("retryOf", old)]))
    assert pins[DEFAULT_IMAGE].ran.startswith("sha256:")


@pytest.mark.parametrize(("bundle", "init_containers"), [(BUNDLE, 1), (f"{BUNDLE}@{OLD}", 0)])
def test_a_mounted_bundle_is_not_copied_and_a_pristine_container_has_it_too(bundle, init_containers):
    pod = manifest(SANDBOX._replace(bundle=bundle, mounts_bundle=True))
    assert {"name": "bundle", "image": {"reference": bundle, "pullPolicy": "IfNotPresent"}} in pod["spec"][
        "volumes"
    ]
    assert [it["volumeMounts"] for it in pod["spec"].get("initContainers", [])] == [[]] * init_containers
    assert "bundle" in [it["name"] for it in pristine_container(pod, "sandbox", "p", "t")["volumeMounts"]]


def test_a_bundle_that_aosctl_named_is_never_pulled():
    spec = manifest(SANDBOX._replace(bundle="aos-operator/agent-pi:1.2.3", mounts_bundle=True))["spec"]
    assert [it["image"]["pullPolicy"] for it in spec["volumes"] if "image" in it] == ["Never"]
    assert [it["imagePullPolicy"] for it in spec["initContainers"]] == ["Never"]


@pytest.mark.parametrize(
    ("image", "policy"), [(DESKTOP_IMAGE, "Never"), ("aos-operator/task:1", "Never"), (APP, "IfNotPresent")]
)
def test_no_other_image_that_aosctl_named_is_pulled_either(image, policy):
    plan = validate_manifest(run(tasks=[task("a", image=image)]))
    containers = [
        *(it for it in manifest(agent_sandbox(plan, "a", 60))["spec"]["containers"] if it["image"] == image),
        *pull_containers([image], SETTINGS)[1],
        policy_container(SETTINGS, image, "token", once=False),
    ]
    assert [it["imagePullPolicy"] for it in containers] == [policy] * 3


def test_a_pod_whose_image_volume_was_dropped_is_not_used():
    requested, admitted = (manifest(SANDBOX._replace(mounts_bundle=True)) for _ in range(2))
    admitted["spec"]["volumes"] = [it for it in admitted["spec"]["volumes"] if "image" not in it]
    assert invalidating_change(requested, admitted, SANDBOX).code == "PodAltered"


@pytest.mark.parametrize(
    ("times", "seconds"), [([], 0), (["1m2.5s", "3s"], 65.5), (["480ms"], 0.48), (["2s", None], math.inf)]
)
def test_the_time_of_a_pods_pulls_is_read_from_its_events(times, seconds):
    events = [{"reason": "Pulled", "message": 'Container image "a" already present on machine'}]
    events += [{"reason": "Pulling", "message": 'Pulling image "a"'}] * len(times)
    message = 'Successfully pulled image "a" in 1ms ({} including waiting). Image size: 5 bytes.'
    events += [{"reason": "Pulled", "message": message.format(it)} for it in times if it]
    assert pull_seconds_in(events) == seconds
    assert pulled_bytes_in(events) == 5 * len(list(filter(None, times)))


def test_short_pulls_add_up_over_a_streams_slots():
    delays = PullDelays(60, 2, is_last_try=False)
    assert [delays.add(it, 4, 0) for it in "ab"] == [None, None]
    with pytest.raises(InfrastructureError, match=r"12\.0s in all"):
        delays.add("c", 4, 0)


def test_the_last_try_leaves_delayed_tasks_out_until_the_others_have_lost_too_much():
    delays = PullDelays(200, 1, is_last_try=True)
    assert delays.add("a", 15, 0).task == "a"
    with pytest.raises(InfrastructureError, match=r"21\.0s in all"):
        delays.add("b", 6, 0)


def test_replacing_a_pod_is_free_only_a_few_times(store):
    images = RunImages(store, KEYS, {}, {})
    assert [images.use_free_replacement("trial", "a") for _ in range(5)] == [True] * 4 + [False]
    assert images.use_free_replacement("trial", "b")
