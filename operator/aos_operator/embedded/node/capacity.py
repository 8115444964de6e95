"""Divides the host among the embedded cluster's nodes, so that together they promise no more than it has."""

import os
from pathlib import Path
from typing import NamedTuple, Self

from aos_operator.embedded.addresses import MAX_NODES
from aos_operator.errors import SetupError

# With less, a node could not hold the operator beside a task.
_MIN_MILLICORES = 500


class Capacity(NamedTuple):
    millicores: int
    memory_bytes: int
    disk_bytes: int

    @classmethod
    def of_host(cls, folder: Path) -> Self:
        """Return what each node's kubelet finds, which is the whole host."""
        disk, memory = os.statvfs(folder), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return cls(1000 * (os.cpu_count() or 1), memory, disk.f_blocks * disk.f_frsize)

    def share(self, nodes: int) -> "Capacity":
        return Capacity(*(amount // nodes for amount in self))

    def reserved_for_others(self, nodes: int) -> dict[str, str]:
        """Return the systemReserved setting that leaves a kubelet its share."""
        cpu, memory, disk = (whole - own for whole, own in zip(self, self.share(nodes), strict=True))
        return {"cpu": f"{cpu}m", "memory": str(memory), "ephemeral-storage": str(disk)} if nodes > 1 else {}

    def check(self, nodes: int) -> None:
        most = min(MAX_NODES, self.millicores // _MIN_MILLICORES)
        if not 1 <= nodes <= most:
            raise SetupError(
                f"--nodes is {nodes}. Give 1 to {most}: a cluster has at most {MAX_NODES} nodes, "
                "and each needs half a core of this host."
            )
