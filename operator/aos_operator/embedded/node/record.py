"""The file that records the cluster's address, cgroups and supervisor processes on the host.

It is written before any of those are created, so that `aosctl cluster down` can clean up after any crash.
"""

import json
import os
import signal
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from aos_operator.embedded.addresses import Endpoints
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.host.home import Home

# The kernel truncates a process's name to this length.
MAX_NAME_LENGTH = 15


@dataclass(frozen=True)
class Status:
    """The fields of /proc/PID/stat that are needed here."""

    name: str
    has_ended: bool
    parent: int
    started: int  # in clock ticks since boot

    @classmethod
    def parse(cls, stat: str) -> Self:
        # The name may hold spaces and brackets.
        head, _, tail = stat.rpartition(")")
        fields = tail.split()
        return cls(head.partition("(")[2], fields[0] in "ZX", int(fields[1]), int(fields[19]))


@dataclass(frozen=True)
class Process:
    """Identifies a process by its PID, start time and boot ID, because the kernel reuses PIDs."""

    pid: int
    started: int
    boot: str

    @classmethod
    def find(cls, pid: int) -> Self | None:
        status = _live_status(pid)
        return cls(pid, status.started, _boot_id()) if status else None

    def is_alive(self) -> bool:
        return self.find(self.pid) == self

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            if self.is_alive():
                os.kill(self.pid, signal.SIGKILL)

    def children(self) -> dict[str, int]:
        """Return the PIDs of the child processes, by their truncated names."""
        pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
        statuses = ((pid, _live_status(pid)) for pid in pids)
        return {status.name: pid for pid, status in statuses if status and status.parent == self.pid}


def _live_status(pid: int) -> Status | None:
    try:
        status = Status.parse(Path(f"/proc/{pid}/stat").read_text(errors="replace"))
    except OSError:
        return None
    return None if status.has_ended else status


def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


@dataclass(frozen=True)
class Record:
    address: str
    cgroups: dict[str, str]  # folders, by the controllers of their hierarchies
    supervisor: Process | None = None
    workers: tuple[Process, ...] = ()  # the supervisors of the nodes after the first, alive or not
    format: int = 1

    @classmethod
    def read(cls, home: Home) -> Self | None:
        """Return None if the file is missing or damaged."""
        try:
            fields = json.loads(home.node_record.read_text())
            supervisor = Process(**fields["supervisor"]) if fields["supervisor"] else None
            workers = tuple(Process(**worker) for worker in fields.get("workers", ()))
            return cls(fields["address"], fields["cgroups"], supervisor, workers)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, home: Home) -> None:
        draft = home.node_record.with_suffix(".new")
        draft.write_text(json.dumps(asdict(self), indent=2))
        draft.chmod(0o644)
        draft.replace(home.node_record)

    def cgroups_of(self, layout: NodeLayout) -> dict[str, str]:
        child = "" if layout.is_first else layout.name
        return {controllers: str(Path(folder, child)) for controllers, folder in self.cgroups.items()}

    @property
    def endpoints(self) -> Endpoints:
        return Endpoints(self.address)
