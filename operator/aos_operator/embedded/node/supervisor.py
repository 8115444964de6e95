"""The node's PID 1. It starts the components and restarts any that die; killing it ends them all.

The process that starts it paces the start-up. It reads the supervisor's number, then sends lines
that each name components to start and waits for a line in reply. An empty line ends the start-up.
If the input ends before that, the node ends too, so a half-started one is never taken for running.
"""

import codecs
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from aos_operator.embedded.addresses import Endpoints
from aos_operator.embedded.node import configs, namespaces, network, prometheus
from aos_operator.embedded.node.record import Record
from aos_operator.errors import ClusterError
from aos_operator.host.commands import SYSTEM_PATH
from aos_operator.host.home import Home

_PROGRAMS = Path("/run/bin")
# How often the dead are restarted, which also keeps a component that cannot start from spinning.
_ROUND_SECONDS = 1
_MAX_LOG_BYTES = 32 << 20


class Supervisor:
    def __init__(self, home: Home, commands: Mapping[str, list[str]]) -> None:
        self._home = home
        self._commands = commands
        self._running: dict[str, subprocess.Popen[bytes] | None] = {}

    def start(self, name: str) -> None:
        self._running[name] = None
        with self._home.log(name).open("ab") as log:
            self._running[name] = subprocess.Popen(
                self._commands[name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Collecting garbage half as often trades memory for the cores that tasks need.
                env={"PATH": f"{_PROGRAMS}:{SYSTEM_PATH}", "GOGC": "200"},
            )

    def has_started(self, name: str) -> bool:
        return name in self._running

    def watch(self, chore: Callable[[], None] = lambda: None) -> NoReturn:
        """The chore is done once a round. A failure that repeats is logged once."""
        complaint = ""
        while True:
            try:
                chore()
                complaint = ""
            except (ClusterError, OSError) as error:
                if str(error) != complaint:
                    complaint = str(error)
                    _log(complaint)
            time.sleep(_ROUND_SECONDS)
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
        """Collects ended components, and the orphans that every PID 1 inherits."""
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
        log = self._home.log(name)
        if log.exists() and log.stat().st_size > _MAX_LOG_BYTES:
            os.truncate(log, 0)


def _log(message: str) -> None:
    try:
        os.write(sys.stderr.fileno(), f"{time.strftime('%F %T')} {message}\n".encode())
    except OSError:
        return


def _monitoring(supervisor: Supervisor, home: Home, endpoints: Endpoints) -> Callable[[], None]:
    """The chore that starts Prometheus once the host has asked for it, and finds its targets."""
    settings = prometheus.Files(home).settings
    follower = prometheus.Follower(home, endpoints)

    def chore() -> None:
        if settings.exists():
            if not supervisor.has_started(prometheus.NAME):
                supervisor.start(prometheus.NAME)
            follower.refresh()

    return chore


def _run(home: Home) -> None:
    record = Record.read(home)
    if record is None:
        raise ClusterError(f"{home.node_record} is missing.")
    # Loaded on first use otherwise, when the node's mounts may have covered this Python.
    codecs.lookup("idna")
    namespaces.enter(record.cgroups)
    if pid := os.fork():
        print(pid, flush=True)
        os._exit(0)
    namespaces.furnish(home, record.cgroups)
    commands = configs.commands(home, record.endpoints)
    supervisor = Supervisor(home, {**commands, prometheus.NAME: prometheus.command(home, record.endpoints)})
    chore = _monitoring(supervisor, home, record.endpoints)
    # The first line also says that the host has made the link.
    line = sys.stdin.readline()
    if line:
        network.configure_node(record.endpoints, _PROGRAMS)
    while line.strip():
        for name in line.split():
            supervisor.start(name)
        print("started", flush=True)
        line = sys.stdin.readline()
    if not line:
        raise ClusterError("The start-up was abandoned.")
    supervisor.watch(chore)


if __name__ == "__main__":
    try:
        _run(Home(Path(sys.argv[1])))
    except (ClusterError, OSError) as error:
        sys.exit(str(error))
