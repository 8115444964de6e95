"""The name, addresses and files of one of the embedded cluster's nodes."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from aos_operator.embedded.addresses import NODE_NAME, NODE_POD_PREFIX, NODES_SUBNET, POD_SUBNET, Endpoints
from aos_operator.host.home import Home


@dataclass(frozen=True)
class NodeLayout:
    """The first node has the control plane, and routes for the others, which are called workers."""

    home: Home
    number: int = 1

    @property
    def is_first(self) -> bool:
        return self.number == 1

    @property
    def name(self) -> str:
        return self._own(NODE_NAME)

    @property
    def pod_subnet(self) -> IPv4Network:
        return list(POD_SUBNET.subnets(new_prefix=NODE_POD_PREFIX))[self.number - 1]

    @property
    def inner_address(self) -> IPv4Address:
        """The node's address on the links between the first node and the workers."""
        return NODES_SUBNET[self.number]

    @property
    def link(self) -> str:
        """The first node's interface that leads to this worker."""
        return f"node{self.number}"

    def address(self, endpoints: Endpoints) -> str:
        return endpoints.address if self.is_first else str(self.inner_address)

    @property
    def folder(self) -> Path:
        return self.home.node if self.is_first else self.home.node / self.name

    @property
    def containerd(self) -> Path:
        return self.home.containerd.with_name(self._own(self.home.containerd.name))

    def kubelet_credential(self, extension: str) -> Path:
        return self.home.pki / f"{self._own('kubelet')}.{extension}"

    def log(self, component: str) -> Path:
        return self.home.log(self._own(component))

    def _own(self, name: str) -> str:
        return name if self.is_first else f"{name}-{self.number}"
