"""What a node holds on the host. It is written first, so that any crash can be cleared up."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from aos_operator.embedded.addresses import Endpoints
from aos_operator.embedded.node.processes import Process
from aos_operator.host.home import Home


@dataclass(frozen=True)
class Record:
    address: str
    cgroups: dict[str, str]  # folders, by the controllers of their hierarchies
    supervisor: Process | None = None
    format: int = 1

    @classmethod
    def read(cls, home: Home) -> Self | None:
        try:
            fields = json.loads(home.node_record.read_text())
            supervisor = Process(**fields["supervisor"]) if fields["supervisor"] else None
            return cls(fields["address"], fields["cgroups"], supervisor)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, home: Home) -> None:
        draft = home.node_record.with_suffix(".new")
        draft.write_text(json.dumps(asdict(self), indent=2))
        draft.chmod(0o644)
        draft.replace(home.node_record)

    @property
    def endpoints(self) -> Endpoints:
        return Endpoints(self.address)
