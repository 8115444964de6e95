"""The forwarder: runs and restarts slirp4netns, which turns the node's packets into the host's connections.

It joins the node's PID namespace and cgroups, so that it ends with the node. It keeps the network and mount
namespaces of whoever started it, which decide where egress leads and which DNS resolver it uses.
"""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from aos_operator.embedded.addresses import EGRESS_LINK, EGRESS_SUBNET
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.embedded.node.record import Process, Record
from aos_operator.embedded.node.supervisor import Supervisor
from aos_operator.errors import SetupError
from aos_operator.host import cgroups
from aos_operator.host.home import Home

PROGRAM = "slirp4netns"


def find(home: Home) -> Process | None:
    try:
        process = Process(**json.loads(_pid_file(home).read_text()))
    except (FileNotFoundError, ValueError):
        return None
    return process if process.is_alive() else None


def command(node_pid: int, resolver_file: Path) -> list[str]:
    # slirp4netns's own sandbox exposes only these folders. Under WSL, resolv.conf links to another.
    fits_sandbox = any(resolver_file.is_relative_to(folder) for folder in ("/etc", "/run"))
    return [
        *("setpriv", "--pdeathsig=KILL"),
        # That sandbox unmounts folders, which must never affect the host.
        *("unshare", "--mount", "--propagation=slave"),
        PROGRAM,
        f"--cidr={EGRESS_SUBNET}",
        "--disable-host-loopback",
        # Confine slirp4netns, because it parses whatever a pod sends.
        *(["--enable-sandbox"] if fits_sandbox else []),
        "--enable-seccomp",
        "--netns-type=path",
        f"/proc/{node_pid}/ns/net",
        EGRESS_LINK,
    ]


def _pid_file(home: Home) -> Path:
    return home.node / "forwarder.json"


def _run(home: Home) -> None:
    record = Record.read(home)
    if record is None or record.supervisor is None:
        raise SetupError(f"{home.node_record} names no node.")
    cgroups.join(record.cgroups)
    # Fork, so that the node's PID 1 adopts this process. Otherwise the node could not exit until the host had
    # reaped it.
    if os.fork():
        os._exit(0)
    os.setsid()
    os.chdir("/")
    # /proc is still the host's, so this gives the PID on the host.
    process = Process.find(int(Path("/proc/self").readlink().name))
    assert process
    _pid_file(home).write_text(json.dumps(asdict(process)))
    supervisor = Supervisor(
        NodeLayout(home), {PROGRAM: command(record.supervisor.pid, Path("/etc/resolv.conf").resolve())}
    )
    supervisor.start(PROGRAM)
    supervisor.watch()


if __name__ == "__main__":
    try:
        _run(Home(Path(sys.argv[1])))
    except (SetupError, OSError) as error:
        sys.exit(str(error))
