"""The node's PID 1. It starts the components and restarts any that exit. Killing it ends them all.

The host (SupervisorLaunch in control.py) directs the start-up over standard input and output. The supervisor
first prints its PID. The host then sends lines of component names, and gets a reply once each line's
components are started. An empty line ends the start-up. If the input closes before that, the node exits, so
that a half-started node is never mistaken for a running one.
"""

import codecs
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NoReturn

from aos_operator.embedded.addresses import Endpoints
from aos_operator.embedded.enforcer import service as enforcer
from aos_operator.embedded.node import configs, namespaces, network, prometheus
from aos_operator.embedded.node.fork import Fork
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.embedded.node.record import Record
from aos_operator.errors import SetupError
from aos_operator.host.commands import SYSTEM_PATH
from aos_operator.host.home import Home

_PROGRAMS = Path("/run/bin")
# How often exited components are restarted. This also keeps one that cannot start from spinning.
_POLL_SECONDS = 1
_MAX_LOG_BYTES = 32 << 20


class Supervisor:
    def __init__(self, layout: NodeLayout, commands: Mapping[str, list[str] | Callable[[], None]]) -> None:
        self._layout = layout
        self._commands = commands
        self._running: dict[str, subprocess.Popen[bytes] | Fork | None] = {}

    def start(self, name: str) -> None:
        self._running[name] = None
        with self._layout.log(name).open("ab") as log:
            if callable(command := self._commands[name]):
                self._running[name] = Fork(name, command, log)
                return
            self._running[name] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Collecting garbage half as often uses more memory, but leaves more CPU for tasks.
                env={"PATH": f"{_PROGRAMS}:{SYSTEM_PATH}", "GOGC": "200"},
            )

    def has_started(self, name: str) -> bool:
        return name in self._running

    def watch(self, on_tick: Callable[[], None] = lambda: None) -> NoReturn:
        """Restart exited components forever, calling `on_tick` each round.

        A repeated error is logged once.
        """
        last_error = ""
        while True:
            try:
                on_tick()
                last_error = ""
            except (SetupError, OSError) as error:
                if str(error) != last_error:
                    last_error = str(error)
                    _log(last_error)
            time.sleep(_POLL_SECONDS)
            self._reap()
            for name, process in list(self._running.items()):
                # A full disk must not end PID 1, and every pod with it.
                try:
                    if process is None or process.returncode is not None:
                        self.start(name)
                    self._trim_log(name)
                except OSError as error:
                    _log(f"{name}: {error}")

    def _reap(self) -> None:
        """Reap exited components, and the orphans that every PID 1 inherits."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if pid == 0:
                return
            for name, process in self._running.items():
                if process and process.pid == pid:
                    process.returncode = os.waitstatus_to_exitcode(status)
                    _log(f"{name} exited with {process.returncode}; starting it again")

    def _trim_log(self, name: str) -> None:
        log = self._layout.log(name)
        if log.exists() and log.stat().st_size > _MAX_LOG_BYTES:
            os.truncate(log, 0)


def _log(message: str) -> None:
    try:
        os.write(sys.stderr.fileno(), f"{time.strftime('%F %T')} {message}\n".encode())
    except OSError:
        return


def _monitoring_callback(supervisor: Supervisor, home: Home, endpoints: Endpoints) -> Callable[[], None]:
    """Return a callback that starts Prometheus once the host has configured it, and updates its targets."""
    settings = prometheus.Files(home).settings
    discovery = prometheus.TargetDiscovery(home, endpoints)

    def on_tick() -> None:
        if settings.exists():
            if not supervisor.has_started(prometheus.NAME):
                supervisor.start(prometheus.NAME)
            discovery.refresh()

    return on_tick


def _run(layout: NodeLayout) -> None:
    home = layout.home
    record = Record.read(home)
    if record is None:
        raise SetupError(f"{home.node_record} is missing.")
    # Load this codec now, because the node's mounts may hide this Python's files later.
    codecs.lookup("idna")
    namespaces.enter(layout, record.cgroups_of(layout))
    if os.fork():
        os._exit(0)
    # /proc is still the host's, so this gives the PID on the host.
    print(Path("/proc/self").readlink(), flush=True)
    namespaces.set_up_mounts(layout, record.cgroups)
    supervisor = Supervisor(
        layout,
        {
            **configs.commands(layout, record.endpoints),
            prometheus.NAME: prometheus.command(home, record.endpoints),
            enforcer.NAME: partial(enforcer.serve, home, record.endpoints, layout.name),
        },
    )
    on_tick = _monitoring_callback(supervisor, home, record.endpoints) if layout.is_first else lambda: None
    # The first line also means that the host has created the veth pair.
    line = sys.stdin.readline()
    if line:
        network.configure_node(layout, record.endpoints, _PROGRAMS)
        enforcer.close_network()
    while line.strip():
        for name in line.split():
            supervisor.start(name)
        print("started", flush=True)
        line = sys.stdin.readline()
    if not line:
        raise SetupError("The start-up was abandoned.")
    supervisor.watch(on_tick)


if __name__ == "__main__":
    try:
        _run(NodeLayout(Home(Path(sys.argv[1])), int(sys.argv[2])))
    except (SetupError, OSError) as error:
        sys.exit(str(error))
