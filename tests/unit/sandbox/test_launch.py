import pytest

from aos_operator.proctor.sandbox.launch import (
    Account,
    UnknownUserError,
    bypass_proxy,
    command_variables,
    find_account,
    plain_arguments,
)

PROXY = "http://proxy.example:3128"
PASSWD = b"# users\nroot:x:0:0::/root:/bin/sh\r\nbroken\ndev:x:70:71::/home/dev:/bin/sh\n"
GROUP = b"dev:x:71:\nstaff:x:50:other,dev\ndevelopers:x:51:developer\n"


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("", Account(0, 0, (0,), "/root")),
        ("dev", Account(70, 71, (71, 50), "/home/dev")),
        ("70", Account(70, 71, (71, 50), "/home/dev")),
        ("dev:staff", Account(70, 50, (50,), "/home/dev")),
        ("1234", Account(1234, 0, (0,), "/")),
        ("1234:9", Account(1234, 9, (9,), "/")),
    ],
)
def test_users_are_found_as_docker_finds_them(user, expected):
    assert find_account(user, PASSWD, GROUP) == expected


def test_root_needs_no_files_and_other_names_do():
    assert find_account("root", b"", b"") == Account(0, 0, (0,), "/")
    for user, words in (("nobody", "no user nobody"), ("dev:none", "no group none")):
        with pytest.raises(UnknownUserError, match=words):
            find_account(user, PASSWD, GROUP)


@pytest.mark.parametrize(
    ("container", "given", "home"),
    [({}, {}, "/u"), ({"HOME": "/c"}, {}, "/c"), ({"HOME": "/c"}, {"HOME": "/g"}, "/g")],
)
def test_home_is_the_users_unless_it_is_set(container, given, home):
    variables = command_variables(container, given | {"no.name": ""}, Account(1, 1, (), "/u"), "/w")
    assert (variables["HOME"], "no.name" in variables) == (home, False)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"http_proxy": PROXY}, ["127.0.0.1", "127.0.0.1"]),
        ({"ALL_PROXY": PROXY}, ["127.0.0.1", "127.0.0.1"]),
        ({"NO_PROXY": ".corp", "HTTP_PROXY": PROXY}, [".corp,127.0.0.1", ".corp,127.0.0.1"]),
        ({"http_proxy": PROXY, "no_proxy": "a", "NO_PROXY": "b"}, ["a,127.0.0.1", "b,127.0.0.1"]),
        ({"http_proxy": PROXY, "no_proxy": "*"}, ["*", "*"]),
        ({}, []),
    ],
)
def test_the_proctors_address_is_added_to_the_exempt_hosts(env, expected):
    assert list(bypass_proxy(env, ["127.0.0.1"]).values()) == expected


@pytest.mark.parametrize(
    ("script", "arguments"),
    [
        ("", []),
        ("exec  bash '/a b/solve.sh'", ["bash", "/a b/solve.sh"]),
        *((it, None) for it in ("true", "exec a $b", "exec a; b", "exec a\nb", "exec -a b c", "exec a *")),
    ],
)
def test_only_a_script_that_a_shell_would_not_change_runs_without_one(script, arguments):
    assert plain_arguments(script) == arguments
