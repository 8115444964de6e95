"""What an agent's script sees of the proxy variables, in a real shell."""

import os
import subprocess

import pytest

from aos_operator.proctor.sandbox.scripts import launch_script

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("image", "given", "expected"),
    [
        ({}, {"http_proxy": PROXY}, "127.0.0.1 127.0.0.1"),
        ({"ALL_PROXY": PROXY}, {}, "127.0.0.1 127.0.0.1"),
        ({"NO_PROXY": ".corp"}, {"HTTP_PROXY": PROXY}, ".corp,127.0.0.1 .corp,127.0.0.1"),
        ({"http_proxy": PROXY, "no_proxy": "a"}, {"NO_PROXY": "b"}, "a,127.0.0.1 b,127.0.0.1"),
        ({"http_proxy": PROXY}, {"no_proxy": "*"}, "* *"),
        ({}, {}, "unset unset"),
    ],
)
def test_the_proctors_address_is_added_to_the_exempt_hosts(tmp_path, image, given, expected):
    script = launch_script(
        'echo "${no_proxy-unset} ${NO_PROXY-unset}"', tmp_path, None, given, reaches_proctor=True
    )
    env = {"PATH": os.environ["PATH"]} | image
    assert subprocess.check_output(["/bin/sh", "-c", script], env=env, text=True) == f"{expected}\n"
