"""What a task's build may reach and know."""

from ipaddress import IPv4Address

import pytest

from aos_operator.doctor.finding import Level
from aos_operator.doctor.host import check_builds
from aos_operator.errors import SetupError
from aos_operator.host import lan
from aos_operator.images import mirrors
from aos_operator.images.mirrors import Mirrors
from aos_operator.images.tasks import firewall, jail
from aos_operator.images.tasks.build import BaseImages, build_all
from aos_operator.images.tasks.builder import StepError, refuse_host_access
from aos_operator.images.tasks.firewall import Opening
from aos_operator.images.tasks.jobs import Request
from aos_operator.images.tasks.with_docker import DockerBuilder
from aos_operator.suites.dockerfile import parse

HOST = Mirrors(
    {"index-url": "https://me:hunter2@index.test/simple", "proxy": "me:hunter2@proxy.test:3128"},
    'Acquire::http::Proxy "http://me:hunter2@apt.test:3142/";\nAcquire::http::Proxy::near.test "DIRECT";\n',
    {"https_proxy": "http://me:hunter2@proxy.test:8080", "NO_PROXY": "near.test"},
)


def test_the_rules_close_metadata_private_ranges_and_the_hosts_subnets_whatever_a_mirror_resolves_to():
    addresses = ("169.254.169.254", "100.100.100.200", "0.0.0.0", "127.0.0.2", "10.215.0.2", "10.1.2.3")
    wanted = [Opening("mirror.test", IPv4Address(it), 80) for it in addresses]
    rules = firewall.plan(wanted, [{"addr_info": [{"local": "203.0.113.7", "prefixlen": 24}]}]).rules()

    opened = [rule.split()[3] for rule in rules.splitlines() if "ACCEPT" in rule and "--dport 53" not in rule]
    assert opened == ["10.1.2.3"]
    for closed in ("169.254.0.0/16", "168.63.129.16/32", "100.64.0.0/10", "198.18.0.0/15", "203.0.113.0/24"):
        assert f"-d {closed} -j REJECT" in rules


def test_a_user_opens_more_with_urls(monkeypatch):
    monkeypatch.setattr(lan, "host_links", list)
    monkeypatch.delenv("AOS_DEBIAN_MIRROR", raising=False)
    monkeypatch.setenv("AOS_BUILD_ALLOW", "ssh://10.1.2.3:22")
    assert [it.port for it in firewall.for_host(["https://me:p@10.1.2.4/simple"]).openings] == [443, 22]
    monkeypatch.setenv("AOS_BUILD_ALLOW", "git.test")
    with pytest.raises(SetupError, match=r"AOS_BUILD_ALLOW holds 'git\.test'"):
        firewall.for_host([])


@pytest.mark.parametrize(
    ("url", "bare"),
    [
        ("https://token@a.test/simple", "https://a.test/simple"),
        ("http://me:p@ss@a.test:1", "http://a.test:1"),
        ("http://me:p/w@a.test:1", "http://a.test:1"),
        ("me:p@a.test:1", "a.test:1"),
        ("https://a.test/@scope", "https://a.test/@scope"),
        ("https://me:p@a.test/@scope", "https://a.test/@scope"),
        ("https://a.test:1/@scope", "https://a.test:1/@scope"),
    ],
)
def test_a_login_is_taken_out_of_a_url(url, bare):
    assert mirrors.without_login(url) == bare


def test_a_private_key_beside_the_certificates_stays_behind(tmp_path):
    certificate = "-----BEGIN CERTIFICATE-----\nabc\n-----END CERTIFICATE-----\n"
    (tmp_path / "both.pem").write_text(certificate.replace("CERTIFICATE", "PRIVATE KEY") + certificate)
    assert mirrors.read_certificates(tmp_path / "both.pem") == certificate


@pytest.mark.parametrize(
    ("lends", "last_words", "is_advised"),
    [(False, "407 Proxy Authentication Required", True), (False, "no compiler", False), (True, "401", False)],
)
def test_passwords_are_lent_only_on_request_and_a_build_that_needs_them_says_so(
    tmp_path, monkeypatch, lends, last_words, is_advised
):
    monkeypatch.setattr(Mirrors, "of_host", lambda: HOST)
    monkeypatch.setenv("https_proxy", HOST.variables["https_proxy"])
    (docker := tmp_path / "docker").write_text(
        '#!/bin/sh\n[ "$1" = build ] || exit 0\n'
        f"echo $https_proxy; cat {tmp_path}/*.conf\necho {last_words}; exit 1"
    )
    docker.chmod(0o755)
    builder = DockerBuilder(str(docker), tmp_path, 60, lends_passwords=lends)

    with pytest.raises(StepError) as raised:
        builder.build(parse("FROM a\nRUN true"), tmp_path, "a", tmp_path / "log")

    seen = (tmp_path / "log").read_text()
    assert all(it in seen for it in ("index.test/simple", "proxy.test:3128", "apt.test", "proxy.test:8080"))
    assert seen.count("hunter2") == 4 * lends
    assert ("--lend-passwords" in str(raised.value)) == is_advised


@pytest.mark.parametrize("flag", ["--network=host", '--network="host"', "--security=insecure", "--device=a"])
def test_a_step_that_asks_for_the_host_is_refused(flag):
    refuse_host_access(parse(f"FROM a\nRUN --network=none echo {flag}\n"))
    with pytest.raises(SetupError, match=f"RUN {flag} asks for access to the host"):
        refuse_host_access(parse(f"FROM a\nRUN {flag} true\n"))


@pytest.mark.parametrize("name", ["dir:/a", "oci-archive:../a.tar", "containers-storage:[/a]b", "--help"])
def test_a_transport_is_no_base_image(tmp_path, name):
    with pytest.raises(SetupError, match="is not an image's name"):
        BaseImages(None, None, scratch=tmp_path, logs=tmp_path, report=print).by_name(name)


@pytest.mark.parametrize(("builder", "words"), [("docker", "add --unconfined"), (None, "packages: runc")])
def test_without_confinement_nothing_is_built(tmp_path, monkeypatch, builder, words):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(jail, "missing_packages", lambda: ["runc"])
    with pytest.raises(SetupError, match=words):
        build_all(Request((), None, True, builder, 60), None, print)


def test_a_host_without_tun_is_told_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(jail, "missing_packages", list)
    monkeypatch.setattr(jail, "_TUN", tmp_path / "tun")
    with pytest.raises(SetupError, match="modprobe tun"):
        build_all(Request((), None, True, None, 60), None, print)
    assert check_builds(jail.why_unavailable()).level is Level.WARNING
