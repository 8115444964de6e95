"""Knows a process by more than its number, which the kernel reuses."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

# The kernel keeps this much of a program's name.
NAME_LENGTH = 15


@dataclass(frozen=True)
class Status:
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
        """Their numbers, by the first NAME_LENGTH characters of their names."""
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
