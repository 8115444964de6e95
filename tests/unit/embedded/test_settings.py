import tomllib
from pathlib import Path

from aos_operator.embedded.addresses import Endpoints
from aos_operator.embedded.credentials import Identity
from aos_operator.embedded.node import configs
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.host import privileges
from aos_operator.host.home import Home
from aos_operator.images import mirrors

HOME = Home(Path('/srv/a "quoted" höme'))
FIRST = NodeLayout(HOME)
ENDPOINTS = Endpoints("172.30.9.6")


def test_containerd_settings_survive_an_awkward_home():
    assert tomllib.loads(configs.containerd(FIRST, Path("/cni")))["root"] == str(HOME.containerd)


def test_etcd_and_the_kubelet_ask_for_credentials():
    etcd = configs.commands(FIRST, ENDPOINTS)["etcd"]
    assert {"--client-cert-auth=true", "--peer-client-cert-auth=true"} <= set(etcd)
    assert not any("http://" in flag for flag in etcd)
    kubelet = configs.kubelet(FIRST, ENDPOINTS, {})
    assert kubelet["authentication"]["anonymous"] == {"enabled": False}
    assert kubelet["readOnlyPort"] == 0


def test_a_reloaded_authority_issues_certificates_that_the_original_vouches_for():
    authority = Identity.authority("test")
    issued = Identity.from_pem(authority.key_pem, authority.certificate_pem).issue("me", group="us")
    issued.certificate.verify_directly_issued_by(authority.certificate)
    assert issued.certificate.subject.rfc4514_string() == "CN=me,O=us"


def test_a_user_is_judged_by_what_sudo_could_grant():
    status = "Name:\tpython\nCapEff:\t0000000000000000\nCapBnd:\t0000000000001000\n"
    assert privileges.missing_capabilities(status, as_root=False) == ["CAP_SYS_ADMIN"]
    assert privileges.missing_capabilities(status, as_root=True) == ["CAP_NET_ADMIN", "CAP_SYS_ADMIN"]


def test_a_build_gets_the_hosts_index_but_none_of_its_paths():
    listing = "\n".join(
        [
            ":env:.index-url='https://near.invalid/simple'",
            "global.cert='/etc/company.pem'",
            "global.constraint='/etc/constraints.txt'",
            "global.extra-index-url='file:///wheels\\nhttps://extra.invalid/simple'",
            "global.index-url='https://far.invalid/simple'",
        ]
    )
    assert mirrors.pip_config_for_build(
        mirrors.parse_pip_settings(listing), certificates="/lent.pem"
    ).splitlines() == [
        "[global]",
        "index-url = https://near.invalid/simple",
        "extra-index-url = https://extra.invalid/simple",
        "cert = /lent.pem",
    ]
