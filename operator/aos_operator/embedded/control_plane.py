"""Runs only etcd and kube-apiserver, on loopback and without root, for tests. Nothing runs pods."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from aos_operator.embedded import credentials, flags
from aos_operator.embedded.addresses import Endpoints
from aos_operator.embedded.node.control import connect_as_admin, is_api_ready
from aos_operator.host import tools
from aos_operator.host.commands import failure, find_program, wait_until
from aos_operator.host.home import Home, user_cache
from aos_operator.kube.api_server import ApiReader
from aos_operator.kube.errors import ClusterError

_START_TIMEOUT_SECONDS = 120
_FIX = "Try again: another program may have taken a port in the meantime."


@dataclass(frozen=True)
class ControlPlane:
    kubeconfig: Path
    kubectl: Path
    helm: Path


@contextmanager
def standalone(folder: Path) -> Iterator[ControlPlane]:
    """Run a control plane until the block ends, with its state and logs in `folder`."""
    installed = _home_with_tools()
    home = Home(folder.resolve())
    home.logs.mkdir(parents=True, exist_ok=True)
    endpoints = Endpoints("127.0.0.1", *_free_ports(3))
    credentials.write(home, endpoints)
    api = connect_as_admin(home, endpoints)
    commands = {
        "etcd": flags.etcd(installed.program("etcd"), home, endpoints),
        "kube-apiserver": flags.api_server(
            installed.program("kube-apiserver"), home, endpoints, with_node=False
        ),
    }
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(_running(line, home.log(name))) for name, line in commands.items()
        }

        def is_ready() -> bool:
            for name, process in processes.items():
                if process.poll() is not None:
                    raise failure(f"{name} exited while starting.", log=home.log(name), fix=_FIX)
            try:
                return is_api_ready(api) and bool(ApiReader(api).get("/api/v1/namespaces/default"))
            except ClusterError:
                return False

        if not wait_until(is_ready, timeout=_START_TIMEOUT_SECONDS):
            cause = f"The API server was not ready after {_START_TIMEOUT_SECONDS} s."
            raise failure(cause, log=home.log("kube-apiserver"), fix=_FIX)
        yield ControlPlane(home.kubeconfig, installed.kubectl, installed.helm)


def _home_with_tools() -> Home:
    """Install the programs into AOS_HOME, or into the user's cache if AOS_HOME is not writable."""
    home = Home.default()
    nearest = next(folder for folder in (home.root, *home.root.parents) if os.access(folder, os.F_OK))
    if not tools.are_installed(home) and not os.access(nearest, os.W_OK):
        home = Home(user_cache())
    tools.install(home, report=lambda _: None)
    return home


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def _running(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    # With setpriv, the kernel kills the server when the thread that started it ends, even by SIGKILL.
    setpriv = find_program("setpriv")
    kill_with_parent = [setpriv, "--pdeathsig=KILL"] if setpriv else []
    with log.open("wb") as output:
        # An empty environment, because etcd takes settings from any ETCD_* variable.
        process = subprocess.Popen(
            [*kill_with_parent, *command], stdin=subprocess.DEVNULL, stdout=output, stderr=output, env={}
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait(timeout=30)
