"""The jail for real, with the host's own bash in place of buildah."""

import ctypes
import socket
import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ipaddress import IPv4Address

import pytest

from aos_operator.host import cgroups, privileges
from aos_operator.images.mirrors import Mirrors
from aos_operator.images.tasks import firewall, jail
from aos_operator.images.tasks.builder import StepError
from aos_operator.images.tasks.firewall import Opening
from aos_operator.images.tasks.jail import Access, Jail
from aos_operator.images.tasks.with_buildah import BuildahBuilder, registry_mirrors
from aos_operator.suites.dockerfile import parse

pytestmark = pytest.mark.skipif(
    not privileges.is_root() or bool(privileges.why_host_unsupported() or jail.missing_packages()),
    reason="needs root, and the packages that `aosctl suite build` installs",
)
CLONE_NEWNET = 0x40000000


def jailed(folder, script, **access):
    folder.mkdir(exist_ok=True)
    with Jail(folder).command(["bash", "-c", script], Access(**access)) as command:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_its_root_is_nobody_on_the_host_and_sees_only_what_it_is_given(tmp_path, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "secret")
    (tmp_path / "secret").write_text("secret")
    (context := tmp_path / "context").mkdir(mode=0o700)
    (context / "own").touch(mode=0o600)
    (context / "own").write_text("given")
    (context / "link").symlink_to(tmp_path / "secret")
    script = f"id -u; env; cat /context/own /context/link {tmp_path}/secret; touch /storage/made"

    seen = jailed(tmp_path / "state", script, copies={"/context": context})

    assert (seen.split()[0], "given" in seen, "secret" in seen) == ("0", True, False)
    assert (tmp_path / "state/layers/made").stat().st_uid >= 2**31
    assert (tmp_path / "secret").stat().st_uid == (context / "own").stat().st_uid == 0
    assert [it.name for it in (tmp_path / "state").iterdir()] == ["layers"]


def test_it_has_limits_that_it_cannot_raise(tmp_path):
    is_v1 = bool(cgroups.own_hierarchies()[0].controllers)
    files = {"pids": "pids.max", "memory": "memory.limit_in_bytes"} if is_v1 else {"": "pids.max"}
    script = ""
    for controller, name in files.items():
        own = f"$(sed -n 's/^[0-9]*:{controller}://p' /proc/self/cgroup)"
        file = f"/sys/fs/cgroup/{controller}/{own}/{name}"
        script += f"[ -w {file} ] || cat {file}\n"
    expected = [jail.MAX_PROCESSES, jail.memory_limit()][: len(files)]
    assert list(map(int, jailed(tmp_path, script).split())) == expected


def test_it_reaches_public_addresses_and_mirrors_and_nothing_else(tmp_path):
    public, private, loopback = "203.0.113.7", "192.168.7.7", "127.0.0.1"
    mirrors = [
        Opening("mirror.test", IPv4Address(private), 81),
        Opening("localhost", IPv4Address(loopback), 81),
    ]
    hosts = [public, private, "mirror.test", loopback, firewall.GATEWAY]
    probe = "for h in {}; do for p in 81 82; do (: <>/dev/tcp/$h/$p) && echo $h:$p; done; done; true"

    def in_a_network_of_our_own():
        # This thread and its children get a network with no way out, in which each address is the test's.
        assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        for address in (public, private):
            subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
        with ExitStack() as listeners:
            for port in (81, 82):
                listeners.enter_context(socket.create_server(("", port)))
            script = probe.format(" ".join(map(str, hosts)))
            networks = (firewall.plan(mirrors, []), firewall.plan([], []), "none")
            return [set(jailed(tmp_path, script, network=it).split()) for it in networks]

    with ThreadPoolExecutor(1) as thread:
        with_mirrors, without, offline = thread.submit(in_a_network_of_our_own).result()

    assert without == {f"{public}:81", f"{public}:82"}
    assert with_mirrors == without | {f"{host}:81" for host in hosts}
    assert offline == set()


@pytest.fixture
def own_server():
    """Gives the address of a server on the host's loopback, and an event that a connection to it sets."""
    reached = threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            reached.set()

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}", reached
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_users_choice", "allowed", "is_reached"),
    [(False, False, False), (False, True, True), (True, False, True)],
)
def test_a_dockerfiles_base_is_not_pulled_from_the_hosts_own_servers(
    tmp_path, monkeypatch, own_server, is_users_choice, allowed, is_reached
):
    registry, reached = own_server
    monkeypatch.setenv(firewall.ALLOW_VARIABLE, f"https://{registry}" * allowed)
    builder = BuildahBuilder(tmp_path, tmp_path, 60, lends_passwords=False)
    with pytest.raises(StepError) as error:
        builder.pull(f"{registry}/image:1", tmp_path / "log", is_users_choice=is_users_choice)
    assert reached.is_set() is is_reached
    assert (firewall.ALLOW_VARIABLE in str(error.value)) is not is_users_choice


@pytest.mark.slow
@pytest.mark.parametrize("is_allowed", [False, True])
@pytest.mark.parametrize("step", ["pull", "build"])
def test_the_hosts_proxy_is_closed_to_a_dockerfile_until_the_user_names_it(
    tmp_path, monkeypatch, own_server, step, is_allowed
):
    address, reached = own_server
    proxy = f"http://{address}"
    monkeypatch.setattr(Mirrors, "of_host", lambda: Mirrors({}, "", {"HTTPS_PROXY": proxy}))
    monkeypatch.setenv(firewall.ALLOW_VARIABLE, proxy * is_allowed)
    builder, log = BuildahBuilder(tmp_path, tmp_path, 60, lends_passwords=False), tmp_path / "log"
    (context := tmp_path / "context").mkdir()
    # The name goes only to the proxy, which is the test's own and forwards nothing.
    steps = {
        "pull": lambda: builder.pull("inside.test/image:1", log, is_users_choice=False),
        "build": lambda: builder.build(parse("FROM scratch\nADD https://inside.test/a /"), context, "a", log),
    }
    with pytest.raises(StepError) as error:
        steps[step]()
    assert reached.is_set() is is_allowed
    assert (f"add {proxy} to {firewall.ALLOW_VARIABLE}" in str(error.value)) is not is_allowed


@pytest.mark.slow
@pytest.mark.parametrize("is_allowed", [False, True])
def test_the_hosts_private_index_is_closed_to_a_dockerfile_until_the_user_names_it(
    tmp_path, monkeypatch, own_server, is_allowed
):
    address, reached = own_server
    index = f"http://{address}/simple"
    monkeypatch.setattr(Mirrors, "of_host", lambda: Mirrors({"index-url": index}, "", {}))
    monkeypatch.setenv(firewall.ALLOW_VARIABLE, index * is_allowed)
    builder = BuildahBuilder(tmp_path, tmp_path, 60, lends_passwords=False)
    (context := tmp_path / "context").mkdir()
    with pytest.raises(StepError) as error:
        builder.build(parse(f"FROM scratch\nADD {index} /a"), context, "a", tmp_path / "log")
    assert reached.is_set() is is_allowed
    assert (f"add {index} to {firewall.ALLOW_VARIABLE}" in str(error.value)) is not is_allowed


def test_the_hosts_mirrors_of_registries_stay_open(tmp_path):
    (file := tmp_path / "registries.conf").write_text(
        '[[registry]]\nlocation = "own.example"\n[[registry.mirror]]\nlocation = "cache.example:5000/hub"\n'
    )
    found = registry_mirrors({"/etc/containers/registries.conf": file})
    assert list(found) == ["https://cache.example:5000/hub", "http://cache.example:5000/hub"]
