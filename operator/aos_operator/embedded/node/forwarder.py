"""Keeps slirp4netns running, which turns the node's packets into ordinary connections of the host.

It lives among the node's processes and in its cgroups, so it ends with the node. But it keeps the
network and the files of whoever started it: those are where the way out leads, and name its resolver.
"""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from aos_operator.embedded.addresses import EGRESS_LINK, EGRESS_SUBNET
from aos_operator.embedded.node.record import Process, Record
from aos_operator.embedded.node.supervisor import Supervisor
from aos_operator.errors import ClusterError
from aos_operator.host import cgroups
from aos_operator.host.home import Home

PROGRAM = "slirp4netns"


def find(home: Home) -> Process | None:
    try:
        process = Process(**json.loads(_record(home).read_text()))
    except (FileNotFoundError, ValueError):
        return None
    return process if process.is_alive() else None


def command(node_pid: int, resolver_file: Path) -> list[str]:
    # The sandbox shows only these folders. Under WSL, resolv.conf is a link to another.
    fits_sandbox = any(resolver_file.is_relative_to(folder) for folder in ("/etc", "/run"))
    return [
        *("setpriv", "--pdeathsig=KILL"),
        # Its sandbox unmounts folders, and no version of it may do that to the host's.
        *("unshare", "--mount", "--propagation=slave"),
        PROGRAM,
        f"--cidr={EGRESS_SUBNET}",
        "--disable-host-loopback",
        # It parses whatever a pod sends.
        *(["--enable-sandbox"] if fits_sandbox else []),
        "--enable-seccomp",
        "--netns-type=path",
        f"/proc/{node_pid}/ns/net",
        EGRESS_LINK,
    ]


def _record(home: Home) -> Path:
    return home.node / "forwarder.json"


def _run(home: Home) -> None:
    record = Record.read(home)
    if record is None or record.supervisor is None:
        raise ClusterError(f"{home.node_record} names no node.")
    cgroups.join(record.cgroups)
    # As an orphan it passes to the node's PID 1, which could not end while the host had yet to reap it.
    if os.fork():
        os._exit(0)
    os.setsid()
    os.chdir("/")
    # /proc is still the host's, so this is the number that the host knows.
    itself = Process.find(int(Path("/proc/self").readlink().name))
    assert itself
    _record(home).write_text(json.dumps(asdict(itself)))
    supervisor = Supervisor(
        home, {PROGRAM: command(record.supervisor.pid, Path("/etc/resolv.conf").resolve())}
    )
    supervisor.start(PROGRAM)
    supervisor.watch()


if __name__ == "__main__":
    try:
        _run(Home(Path(sys.argv[1])))
    except (ClusterError, OSError) as error:
        sys.exit(str(error))
