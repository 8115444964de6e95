"""Real supervisors, built with the address and undefined-behaviour sanitizers.

Each is the first process of its own namespaces, on a throwaway overlay of this machine's root.
"""

import asyncio
import os
import socket
import subprocess

import pytest

from aos_operator.host import privileges
from aos_operator.proctor.sandbox.connection import Listener
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.protocol import pod_layout
from tests.e2e.node_tools import ROOT as AS_ROOT
from tests.runs import ROOT

SOURCES = sorted((ROOT / "operator/aos_operator/supervisor").glob("*.c"))
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
START = f"""
mount -t tmpfs none "$1"; cd "$1"; mkdir upper work root image
(cd image; mkdir -p aos/bin workspace; cp "$2" .{pod_layout.SUPERVISOR}; eval "$3")
mount -t overlay -o lowerdir=image:/,upperdir=upper,workdir=work overlay root
sleep 0.02
mount -t proc proc root/proc; mount -t tmpfs none root/dev
mknod -m 666 root/dev/null c 1 3; mknod -m 666 root/dev/zero c 1 5
ln -s /proc/self/fd root/dev/fd; ln -s /proc/self/fd/1 root/dev/stdout
exec env -i PATH=/usr/local/bin:/usr/bin:/bin HOME=/root {pod_layout.SUPERVISOR_PORT_VARIABLE}="$4" \
    {pod_layout.SUPERVISOR_TOKEN_VARIABLE}=token \
    unshare --root=root --wd=/workspace {pod_layout.SUPERVISOR} serve
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def supervisor(tmp_path_factory):
    if reason := privileges.why_unavailable():
        (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(reason)
    program = tmp_path_factory.mktemp("supervisor") / "aos-init"
    subprocess.run(
        ["gcc", "-std=c11", "-D_GNU_SOURCE", "-g", *SANITIZERS, "-o", program, *SOURCES], check=True
    )
    return program


@pytest.fixture
async def new_sandbox(supervisor, tmp_path_factory):
    """`image` is a script that adds files to the image, by relative paths."""
    started = []

    async def start(image="", container="sandbox", exit_code=0, network=None):
        with network.listener.dup() if network else socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setblocking(False)
            arguments = [tmp_path_factory.mktemp("root"), supervisor, image, str(listener.getsockname()[1])]
            namespaces = [
                *(network.prefix if network else ()),
                "unshare",
                "--mount",
                "--pid",
                "--fork",
                "--kill-child",
            ]
            process = await asyncio.create_subprocess_exec(
                *AS_ROOT, *namespaces, "sh", "-ec", START, "sh", *arguments, stderr=subprocess.PIPE
            )
            sandbox = Sandbox(await asyncio.wait_for(Listener(listener).accept("token", container), 60))
        started.append((sandbox, process, exit_code))
        await sandbox.prepare(None, 2**30)
        return sandbox

    yield start
    for sandbox, process, exit_code in started:
        sandbox.close()
        _, report = await process.communicate()
        assert (process.returncode, report.decode()) == (exit_code, "")


@pytest.fixture
async def sandbox(new_sandbox):
    return await new_sandbox()
