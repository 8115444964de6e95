"""Docker, Podman, kind and minikube are stand-ins here, so these show only what each is asked to do."""

import pytest

from aos_operator.errors import SetupError
from aos_operator.host import privileges, tools
from aos_operator.host.home import Home
from aos_operator.install import delivery
from aos_operator.install.delivery import Delivery, loader_for
from aos_operator.install.target import Kind, Minikube
from tests.stand_ins.programs import Programs


@pytest.fixture
def programs(tmp_path, monkeypatch):
    programs = Programs(tmp_path / "bin")
    monkeypatch.setenv("PATH", str(programs.folder))
    return programs


def deliver(programs, image, loader=None):
    engine, folder = delivery.choose_engine(None, "arm64"), programs.folder.parent / "cache"
    Delivery({"sandbox": image}, "arm64", engine, loader, folder, pytest.fail, print).run()


def add_minikube(programs, listed):
    programs.add("minikube")
    with (programs.folder / "minikube").open("a") as script:
        script.write(f"if words[1:4] == ['image', 'ls', '--profile=lab']: print({listed!r})\n")


def test_podman_builds_for_minikube_when_docker_has_no_engine(programs):
    programs.add("docker", failing=("info",))
    programs.add("podman")
    add_minikube(programs, "localhost/aos-operator/sandbox:1")
    deliver(programs, "localhost/aos-operator/sandbox:1", loader_for(Minikube("lab")))

    (build,), (load,) = programs.calls("podman", "build"), programs.calls("minikube", "image", "load")
    assert "--platform=linux/arm64" in build["words"]
    assert "/library/debian:bookworm-slim" in build["dockerfile"]
    assert load["words"][1:4] == ["image", "load", "--profile=lab"]
    assert load["archive"] == "localhost/aos-operator/sandbox:1"


def test_a_load_that_minikube_fails_silently_is_detected(programs):
    programs.add("docker")
    add_minikube(programs, "registry.k8s.io/pause:3.10")
    with pytest.raises(SetupError, match="did not receive the sandbox image"):
        deliver(programs, "localhost/aos-operator/sandbox:1", loader_for(Minikube("lab")))


@pytest.mark.parametrize(
    ("engine", "host", "options"),
    [
        ("docker", "localhost:5000", []),
        ("podman", "localhost:5000", ["--tls-verify=false"]),
        ("podman", "r.example", []),
    ],
)
def test_tls_is_waived_only_on_loopback(programs, engine, host, options):
    programs.add(engine)
    deliver(programs, f"{host}/sandbox:1")
    assert [it["words"][2:] for it in programs.calls(engine, "push")] == [[*options, f"{host}/sandbox:1"]]


def test_a_rejected_push_says_how_to_log_in(programs):
    programs.add("docker", failing=("push",))
    with pytest.raises(SetupError, match=r"(?s)the stand-in refuses.*docker login r\.example"):
        deliver(programs, "r.example/team/sandbox:1")


def test_a_missing_loader_is_named(programs):
    with pytest.raises(SetupError, match="kind is not on PATH"):
        loader_for(Kind("dev"))


@pytest.mark.parametrize(
    ("wanted", "obstacle", "words"),
    [
        ("docker", None, "docker info"),
        (None, "needs Linux", "start Docker or Podman"),
        (None, None, "are s390x"),
    ],
)
def test_a_host_that_cannot_build_says_what_it_needs(programs, monkeypatch, wanted, obstacle, words):
    monkeypatch.setattr(privileges, "why_host_unsupported", lambda: obstacle)
    with pytest.raises(SetupError, match=words):
        delivery.choose_engine(wanted, "s390x")


@pytest.mark.parametrize(("version", "folder"), [("v4.0.1+gabc", "bin"), ("v3.19.0+gabc", "home/bin")])
def test_the_users_helm_is_used_only_if_it_is_new_enough(programs, tmp_path, version, folder):
    home = Home(tmp_path / "home")
    home.bin.mkdir(parents=True)
    for stand_in, says in ((programs.folder / "helm", version), (home.helm, "v4.2.0")):
        stand_in.write_text(f"#!/bin/sh\necho {says}\n")
        stand_in.chmod(0o755)
    assert tools.find_helm(home, tmp_path / "cache", pytest.fail) == tmp_path / folder / "helm"
