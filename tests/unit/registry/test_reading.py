"""Reading an image's configuration from a registry, from an engine and from the embedded node."""

import json
import socket
import threading

import pytest

from aos_operator.host.home import Home
from aos_operator.images.configs import read_configs
from aos_operator.images.containerd import ImageStore
from aos_operator.registry import lookup
from aos_operator.registry.manifests import MAX_DOCUMENT_BYTES, UnreadableImageError, parse_settings
from aos_operator.store.images import Source
from aos_operator.suites.task import HealthCheck, ImageConfig
from tests.stand_ins.registry import BASIC, PASSWORD, REFRESH_TOKEN, USERNAME, digest_of
from tests.task_folders import write


def read(name, known=None, architecture="amd64"):
    """Returns the record, or the reason that there is none."""
    records, failures = read_configs([name], {name: known} if known else {}, architecture, asks_engines=True)
    return records.get(name) or failures[name]


def add_program(user, name, text):
    write(user, {f"bin/{name}": f"#!/bin/sh\n{text}\n"})
    (user / "bin" / name).chmod(0o755)


@pytest.mark.parametrize(
    ("settings", "config"),
    [
        (None, ImageConfig()),
        ({"Entrypoint": None, "Cmd": ["sh"], "Env": ["HOMEPAGE=a"]}, ImageConfig(command=("sh",))),
        ({"Cmd": [""], "Healthcheck": {"Test": ["NONE"]}}, ImageConfig()),
        (
            {
                "Healthcheck": {
                    "Test": ["CMD", "up", "-q"],
                    "Interval": 2 * 10**9,
                    "Retries": 5,
                    "Timeout": "x",
                }
            },
            ImageConfig(health_check=HealthCheck("exec 'up' '-q'", 2, 30, 2, 2, 5)),
        ),
        ({"Entrypoint": [""], "User": "0:root"}, ImageConfig()),
        ({"Entrypoint": ["/a", ""], "User": "0:5", "Env": ["HOME=/h"]}, ImageConfig(("/a", ""), "0:5", True)),
    ],
)
def test_settings(settings, config):
    assert parse_settings(settings) == config


@pytest.mark.parametrize("entrypoint", ["sh", [1], ["x" * 20_000]])
def test_a_malformed_or_huge_entrypoint_is_rejected(entrypoint):
    with pytest.raises(UnreadableImageError, match="ENTRYPOINT"):
        parse_settings({"Entrypoint": entrypoint})


def test_a_public_image_is_read_and_its_token_stays_with_the_registry(registry):
    record = read(registry.add("team/app:1", Entrypoint=["/start"], User="app"))
    assert (record.config, record.source) == (ImageConfig(("/start",), "app"), Source.REGISTRY)
    assert [header for _, path, header in registry.requests if path.startswith("/stored/")] == [None]


@pytest.mark.parametrize(("architecture", "user"), [("arm64", "b"), ("amd64", "a"), ("riscv64", "a")])
def test_an_index_gives_the_linux_image_of_the_nodes_architecture(registry, architecture, user):
    users = {"unknown/unknown": "x", "windows/amd64": "w", "linux/amd64": "a", "linux/arm64": "b"}
    name = registry.add("app:1", platforms={platform: {"User": it} for platform, it in users.items()})
    assert read(name, architecture=architecture).config.user == user


def test_an_image_is_downloaded_again_only_if_its_tag_has_moved(registry):
    first = read(name := registry.add("app:1", User="old"))
    registry.requests.clear()
    assert (read(name, first), registry.downloads()) == (first, [])
    registry.add("app:1", User="new")
    assert read(name, first).config.user == "new"


def test_an_image_named_by_digest_is_asked_for_once(registry):
    name = registry.add("app:1", User="app") + "@" + digest_of(registry.documents["app:1"])
    first = read(name)
    registry.requests.clear()
    assert (first.config.user, read(name, first), registry.requests) == ("app", first, [])


@pytest.mark.parametrize(
    ("file", "settings", "scheme"),
    [
        (".docker/config.json", {"auths": {"HOST": {"auth": BASIC}}}, "Bearer"),
        (".docker/config.json", {"auths": {"https://HOST": {"auth": BASIC}}}, "Basic"),
        (".docker/config.json", {"auths": {"HOST": {"identitytoken": REFRESH_TOKEN}}}, "Bearer"),
        (".docker/config.json", {"credsStore": "vault"}, "Bearer"),
        (".docker/config.json", {"credsStore": "absent", "credHelpers": {"HOST": "vault"}}, "Bearer"),
        (".config/containers/auth.json", {"auths": {"HOST": {"auth": BASIC}}}, "Bearer"),
    ],
)
def test_a_private_image_needs_the_users_login(registry, user, file, settings, scheme):
    name, registry.scheme = registry.add("private/app:1", User="app"), scheme
    assert "wants a login" in read(name)
    answer = json.dumps({"Username": USERNAME, "Secret": PASSWORD})
    add_program(user, "docker-credential-vault", f"read host; [ $host = {registry.host} ] && echo '{answer}'")
    write(user, {file: json.dumps(settings).replace("HOST", registry.host)})
    assert read(name).config.user == "app"


@pytest.mark.parametrize("auth", ["YTpi", "not base64", 7])
def test_a_bad_login_does_not_hide_a_public_image(registry, user, auth):
    write(user, {".docker/config.json": json.dumps({"auths": {registry.host: {"auth": auth}}})})
    assert read(registry.add("app:1", User="app")).config.user == "app"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((429, {}, b""), "status 429"),
        ((200, {}, b"<html>"), "neither the OCI format"),
        ((200, {}, b" " * (MAX_DOCUMENT_BYTES + 1)), "over 4 MiB"),
        ((200, {}, json.dumps({"config": {"digest": digest_of(b"")}}).encode()), "does not match"),
        ((200, {}, b'{"manifests": [{"platform": {"os": "windows"}}]}'), "no version for Linux"),
        ((302, {"Location": "/again"}, b""), "more than 5 times"),
        ((302, {"Location": "http://["}, b""), "invalid URL"),
        ((302, {"Location": "ftp://127.0.0.1/"}, b""), "not https://"),
        ((401, {"WWW-Authenticate": "Bearer error"}, b""), "not https://"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_faulty_registry_gives_a_reason(registry, answer, reason):
    registry.answer = answer
    assert reason in read(f"{registry.host}/app:1")


@pytest.mark.parametrize("path", ["../token:1", "App:1", "app:1?a", "app@sha256:1"])
def test_an_invalid_name_is_sent_nowhere(registry, path):
    assert "not a valid name" in read(f"{registry.host}/{path}")
    assert registry.requests == []


def test_a_registry_that_is_down_is_tried_only_by_the_first_images(monkeypatch):
    tried, repository = [], lookup.Repository
    monkeypatch.setattr(lookup, "Repository", lambda *it: tried.append(it) or repository(*it))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        names = [f"127.0.0.1:{closed.getsockname()[1]}/app:{number}" for number in range(100)]
        _, failures = read_configs(names, {}, "amd64", asks_engines=False)
    assert all("cannot be reached" in failures[name] for name in names)
    assert len(tried) <= lookup.MAX_CONCURRENT_LOOKUPS


def test_the_look_ups_share_a_time_limit(monkeypatch):
    monkeypatch.setattr(lookup, "TOTAL_TIMEOUT_SECONDS", 0.01)
    released = threading.Event()
    records, failures = lookup.look_up_all(map(str, range(40)), lambda _: released.wait(60))
    released.set()
    assert (records, len(failures)) == ({}, 40)


@pytest.mark.parametrize(
    ("engine", "answer"),
    [("podman", {"Config": {"User": "app"}}), ("buildah", {"Docker": {"config": {"User": "app"}}})],
)
def test_an_engine_is_asked_for_what_no_registry_has(registry, user, engine, answer):
    add_program(user, "docker", "exit 1")
    add_program(user, engine, f"echo '{json.dumps(answer)}'")
    for name in (f"{registry.host}/absent:1", "localhost/app:1", "docker.io/aos-operator/task:1"):
        assert (read(name).config.user, read(name).source) == ("app", Source.ENGINE)


def test_an_engines_copy_does_not_replace_what_a_registry_said(registry, user):
    add_program(user, "docker", """echo '{"Config": {"User": "old"}}'""")
    known = read(name := registry.add("app:1", User="new"))
    registry.answer = (503, {}, b"")
    assert (known.config.user, "status 503" in read(name, known)) == ("new", True)


def test_the_nodes_images_are_read_from_containerds_files(registry, tmp_path, monkeypatch):
    registry.add("app:1", platforms={"linux/any": {"User": "app"}})
    home, digest = Home(tmp_path), digest_of(registry.documents["app:1"])
    blobs = {name.replace(":", "/"): content for name, content in registry.documents.items()}
    write(home.containerd / "io.containerd.content.v1.content/blobs", blobs)
    listed = {"docker.io/library/app:1": digest, digest: digest, "localhost/damaged:1": digest_of(b"")}
    monkeypatch.setattr(ImageStore, "digests", lambda _: listed)
    images = ImageStore(home.containerd, tmp_path / "socket", tmp_path)
    assert [(it.name, it.config.user, it.source) for it in images.records().values()] == [
        ("docker.io/library/app:1", "app", Source.NODE)
    ]
    assert images.records(["localhost/other:1"]) == {}
