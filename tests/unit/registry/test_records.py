"""How aosctl and the operator keep images' records in the store, and how a run pins them."""

import asyncio
import http.client
import os
import threading
import time
from contextlib import closing, nullcontext
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.client.store import StoreClient
from aos_operator.controller.run import image_configs
from aos_operator.controller.run.preparation import prepare_run
from aos_operator.controller.settings import RegistrySettings
from aos_operator.controller.store_api import serving
from aos_operator.embedded import image_records as node_records
from aos_operator.errors import AosWarning
from aos_operator.kube.errors import ForbiddenError, RejectedError
from aos_operator.outbound import route
from aos_operator.sdk import image_records
from aos_operator.store import layout
from aos_operator.store.images import IMAGE_FORMAT, ImageRecord, Source
from aos_operator.store.volume import VolumeStore
from aos_operator.suites.folder import read_folder
from aos_operator.suites.task import DEFAULT_IMAGE, DESKTOP_IMAGE, ImageConfig
from tests.runs import run, task
from tests.stand_ins import company_network
from tests.stand_ins.registry import Registry, digest_of, server_for
from tests.task_folders import harbor_task
from tests.unit.controller.settings import SETTINGS

CLUSTER = SimpleNamespace(api=SimpleNamespace(url="https://cluster.test"))
RECORD = ImageRecord(IMAGE_FORMAT, "localhost/app:1", ImageConfig(user="app"), Source.NODE)


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return VolumeStore(tmp_path / "store")


@pytest.fixture
def client(store, monkeypatch):
    """A client of the store's API. aosctl gets it for any cluster."""
    loop, server = asyncio.new_event_loop(), serving(store, port=0)
    port = loop.run_until_complete(server.__aenter__())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    with closing(StoreClient(lambda: http.client.HTTPConnection("127.0.0.1", port, timeout=60))) as opened:
        monkeypatch.setattr(image_records, "open_store", lambda _: closing(opened))
        monkeypatch.setattr(image_records, "chart_images", lambda _: {})
        yield opened
    asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), loop).result(60)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def open_run(store, monkeypatch):
    """Opens a run as the operator does, and returns its task's configuration, or with `pins` its pins."""
    monkeypatch.setattr(image_configs, "release_worker", nullcontext)

    def opened(
        image, *, allowed=(), uid="1", default=DEFAULT_IMAGE, desktop=DESKTOP_IMAGE, pins=False, **spec
    ):
        changes = {
            "registries": RegistrySettings.model_validate({"allowedHosts": list(allowed)}),
            "sandbox": SETTINGS.sandbox.model_copy(
                update={"default_image": default, "desktop_image": desktop}
            ),
            "max_sandboxes": 10,
        }
        services = SimpleNamespace(store=store, settings=SETTINGS.model_copy(update=changes))
        manifest = run(tasks=[task("a", image=image)], **spec)
        manifest["metadata"] |= {"namespace": "team", "uid": uid}
        prepared = asyncio.run(prepare_run(services, manifest))
        return prepared.stored.images if pins else prepared.plan.tasks["a"].environment.image_config

    return opened


def save(client, *records):
    client.save_images(records, client.known_images([]))


def users(client, *names):
    return [it.config.user for it in client.known_images(names).records.values()]


def record_run(**spec):
    parsed = parse_spec(RunSpec, run(**spec)["spec"])
    image_records.record_run_images(CLUSTER, parsed, image_records.find_suite(CLUSTER, parsed))


def test_many_large_records_are_stored_and_one_is_replaced_by_name(client):
    large = ImageConfig(("x" * 16_000,), "app")
    records = [replace(RECORD, name=f"localhost/{'a' * 500}:{it}", config=large) for it in range(120)]
    save(client, *records)
    save(client, replace(records[0], config=ImageConfig(user="new")))
    assert users(client, *(it.name for it in records), "localhost/absent:1") == ["new", *["app"] * 119]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": 2}, "another format"),
        ({"name": "app"}, "full name"),
        ({"name": "localhost/../a:1"}, "full name"),
        ({"config": ImageConfig(user="x" * 20_000)}, "too large"),
        ({"digest": "x" * 2**21}, "must be a list"),
        ({"source": "elsewhere"}, "must be a list"),
    ],
)
def test_a_bad_record_is_rejected(client, changes, words):
    with pytest.raises(RejectedError, match=words):
        save(client, replace(RECORD, **changes))


def test_a_damaged_record_counts_as_missing(client, store):
    asyncio.run(store.put(layout.image(RECORD.name), b"{"))
    assert users(client, RECORD.name) == []


def test_aosctl_records_the_images_of_inline_pushed_and_git_suites(client, registry, tmp_path):
    inline, pushed, machine = (registry.add(f"{it}:1", User=it) for it in ("inline", "pushed", "machine"))
    digest = client.push(
        *read_folder(harbor_task(tmp_path / "t", f'[environment]\ndocker_image = "{pushed}"'))
    )
    record_run(tasks=[task("a", image=inline)])
    record_run(suite={"digest": digest})
    record_run(
        suite={"git": {"url": "https://git.test/a"}}, machine={"sharing": "Container", "image": machine}
    )
    assert users(client, inline, pushed, machine) == ["inline", "pushed", "machine"]


def test_the_default_image_needs_no_store_unless_the_chart_replaces_it(client, registry, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(image_records, "open_store", None)
        record_run()
    monkeypatch.setattr(
        image_records, "chart_images", lambda _: {DEFAULT_IMAGE: registry.add("own:1", User="own")}
    )
    record_run()
    assert users(client, f"{registry.host}/own:1") == ["own"]


def test_aosctl_warns_only_of_an_image_that_is_left_without_a_record(client, recwarn):
    save(client, RECORD)
    image_records.record_images(CLUSTER, [RECORD.name])
    assert [it for it in recwarn if it.category is AosWarning] == []
    with pytest.warns(AosWarning, match="USER of localhost/a:1 could not be read .* nor those of 1 more"):
        image_records.record_images(CLUSTER, ["localhost/a:1", "localhost/b:1"])


@pytest.mark.filterwarnings("error::aos_operator.errors.AosWarning")
def test_a_user_who_may_not_reach_the_store_can_still_start_a_run(monkeypatch):
    def forbid(_):
        raise ForbiddenError("no")

    monkeypatch.setattr(image_records, "open_store", forbid)
    image_records.record_images(CLUSTER, [RECORD.name])


@pytest.mark.parametrize("is_root", [True, False])
@pytest.mark.parametrize("has_egress", [True, False])
def test_on_the_embedded_cluster_only_what_the_node_would_pull_is_asked_for(
    client, registry, monkeypatch, is_root, has_egress
):
    loaded, pulled = registry.add("loaded:1", User="theirs"), registry.add("pulled:1", User="pulled")
    record = replace(RECORD, name=loaded)
    images = SimpleNamespace(records=lambda _: {loaded: record})
    node = SimpleNamespace(endpoints=SimpleNamespace(api_url=CLUSTER.api.url), image_store=lambda: images)
    monkeypatch.setattr(image_records.control, "find", lambda _: node)
    monkeypatch.setattr(image_records.privileges, "is_root", lambda: is_root)
    monkeypatch.setattr(image_records.egress, "is_enabled", lambda _: has_egress)
    if not is_root:
        save(client, record)
    assert (pulled in image_records.update_records(CLUSTER, [loaded, pulled])) is not has_egress
    assert users(client, loaded, pulled) == ["app", *["pulled"] * has_egress]
    assert [path for _, path, _ in registry.requests if "loaded" in path or not has_egress] == []


@pytest.mark.parametrize("has_operator", [True, False])
def test_the_nodes_images_are_recorded_if_there_is_an_operator(client, monkeypatch, has_operator):
    node = SimpleNamespace(
        home=None,
        endpoints=None,
        image_store=lambda: SimpleNamespace(records=lambda: {RECORD.name: RECORD}),
        reader=lambda: SimpleNamespace(items=lambda _: [{}] * has_operator),
    )
    monkeypatch.setattr(node_records, "connect_as_admin", lambda *_: None)
    monkeypatch.setattr(node_records, "open_store", lambda _: closing(client))
    node_records.record_node_images(node, pytest.fail)
    assert users(client, RECORD.name) == ["app"] * has_operator


def test_the_operator_and_aosctl_each_use_their_own_proxy_and_ca(open_run, client, tmp_path, monkeypatch):
    registry = Registry()
    registry.protocol, registry.host, registry.blob_host = "https", company_network.HOST, company_network.HOST
    with company_network.behind_proxy(server_for(registry), tmp_path, monkeypatch) as proxy:
        assert open_run(registry.add("a:1", User="a"), allowed=[registry.host]).user == "a"

        (tmp_path / "ca.pem").write_text(route.certificates_in(os.environ[route.CA_VARIABLE]))
        login = ":".join(quote(it, safe="") for it in (company_network.USERNAME, company_network.PASSWORD))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        monkeypatch.setenv("https_proxy", f"http://{login}@127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        assert image_records.update_records(CLUSTER, [name := registry.add("b:1", User="b")]) == {}
    assert users(client, name) == ["b"]


def test_the_operator_asks_only_allowed_registries_and_a_failure_is_no_error(open_run, registry):
    name = registry.add("app:1", User="app")
    assert (open_run(name), registry.requests) == (None, [])
    assert open_run(name, allowed=[registry.host], uid="2") == ImageConfig(user="app")
    assert open_run(registry.add("private/app:1"), allowed=[registry.host], uid="3") is None


def test_a_run_keeps_what_it_found_and_the_next_sees_that_the_tag_has_moved(open_run, registry):
    name, allowed = registry.add("app:1", User="old"), [registry.host]
    assert open_run(name, allowed=allowed).user == "old"
    registry.add("app:1", User="new")
    assert [open_run(name, allowed=allowed, uid=uid).user for uid in "12"] == ["old", "new"]
    registry.answer = (503, {}, b"")
    assert open_run(name, allowed=allowed, uid="3").user == "new"


def test_the_operator_does_not_check_a_loaded_image_against_a_registry(open_run, client, registry):
    save(client, replace(RECORD, name=(name := registry.add("app:1", User="theirs"))))
    assert (open_run(name, allowed=[registry.host]).user, registry.requests) == ("app", [])


def test_the_default_image_is_known_unless_the_chart_replaces_it(open_run, client):
    save(client, RECORD)
    assert open_run(DEFAULT_IMAGE) == ImageConfig()
    assert open_run(DEFAULT_IMAGE, default=RECORD.name, uid="2") == RECORD.config


def test_the_chart_replaces_the_desktop_image_too(open_run, client):
    save(client, RECORD)
    assert open_run(DESKTOP_IMAGE) == ImageConfig()
    assert open_run(DESKTOP_IMAGE, desktop=RECORD.name, uid="2") == RECORD.config
    assert open_run(DESKTOP_IMAGE, desktop=RECORD.name, uid="3", pins=True)[DESKTOP_IMAGE].name == RECORD.name


def test_a_run_pins_its_tasks_and_its_agents_images_to_their_indexes(open_run, registry):
    platforms = {"linux/amd64": {}, "linux/arm64": {}}
    image, bundle = registry.add("app:1", platforms=platforms), registry.add("agent:1")
    agent = {"kind": "command", "command": "true", "image": bundle}
    pins = open_run(image, allowed=[registry.host], pins=True, agent=agent)
    assert {name: it.digest_to_pull for name, it in pins.items()} == {
        image: digest_of(registry.documents["app:1"]),
        bundle: digest_of(registry.documents["agent:1"]),
    }


def test_only_a_digest_that_a_registry_has_just_confirmed_is_pulled(open_run, client, registry, monkeypatch):
    private = registry.add("app:1")
    save(client, replace(RECORD, digest="sha256:1"))
    image_records.record_images(CLUSTER, [private])
    assert open_run(private, pins=True)[private].digest_to_pull
    assert not open_run(RECORD.name, pins=True, uid="2")[RECORD.name].digest_to_pull

    later = time.time() + image_configs.MAX_RECORD_AGE_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    assert not open_run(private, pins=True, uid="3")[private].digest_to_pull
    image_records.record_images(CLUSTER, [private])
    assert open_run(private, pins=True, uid="4")[private].digest_to_pull
