"""Connects to the cluster to install on, and detects its type and its nodes' architecture."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from aos_operator.embedded.node.record import Record
from aos_operator.errors import SetupError
from aos_operator.host.home import Home
from aos_operator.kube.api_server import READ_TIMEOUT_SECONDS, ApiReader, ApiServer, Object
from aos_operator.kube.errors import ClusterError
from aos_operator.kube.kubeconfig import Access

ARCHITECTURE_LABEL = "kubernetes.io/arch"
_MINIKUBE_LABEL = "minikube.k8s.io/name"
_KIND_NODE = re.compile("kind://(?P<provider>[^/]+)/(?P<name>[^/]+)/.+")
# With the prefix HELM_KUBE, each of these is an environment variable that overrides the kubeconfig.
_HELM_OVERRIDES = (
    "APISERVER",
    "TOKEN",
    "ASUSER",
    "ASGROUPS",
    "CAFILE",
    "TLS_SERVER_NAME",
    "INSECURE_SKIP_TLS_VERIFY",
)


@dataclass(frozen=True)
class TargetCluster:
    access: Access
    reader: ApiReader
    is_embedded: bool

    @classmethod
    def connect(
        cls, access: Access, home: Home, *, read_timeout: float = READ_TIMEOUT_SECONDS, retries: int = 0
    ) -> Self:
        api, record = ApiServer(access.configuration, read_timeout), Record.read(home)
        is_embedded = record is not None and record.endpoints.api_url == api.url
        # Without the node, a request to its address would leave the host by the default route.
        if record and is_embedded and not (record.supervisor and record.supervisor.is_alive()):
            raise ClusterError("the embedded cluster has stopped; run `aosctl cluster up`")
        return cls(access, ApiReader(api, retries), is_embedded)

    def option(self, name: str = "--context") -> str:
        """Returns the option, with a leading space, that points a suggested command at this cluster."""
        return f" {name} {shlex.quote(self.access.context)}" if self.access.context else ""

    @property
    def helm_environment(self) -> dict[str, str]:
        """Variables that make Helm use this cluster, whatever the user's own HELM_KUBE* variables say."""
        selected = {"KUBECONFIG": self.access.files, "HELM_KUBECONTEXT": self.access.context}
        unset = {f"HELM_KUBE{name}": "" for name in _HELM_OVERRIDES}
        return selected | unset | ({"NO_PROXY": "*"} if self.is_embedded else {})


@dataclass(frozen=True)
class Embedded:
    pass


@dataclass(frozen=True)
class Kind:
    name: str
    provider: str = ""  # the container engine that runs its nodes


@dataclass(frozen=True)
class Minikube:
    profile: str


LocalCluster = Embedded | Kind | Minikube


def detect_local_cluster(context: str, nodes: Sequence[Object] | None) -> Kind | Minikube | None:
    """Detects kind or minikube from the nodes. `nodes` is None if the user may not list them.

    Only then is the context's name used, because a context can be renamed.
    """
    for node in nodes or ():
        if found := _KIND_NODE.fullmatch(node.get("spec", {}).get("providerID", "")):
            return Kind(found["name"], found["provider"])
        if profile := node["metadata"].get("labels", {}).get(_MINIKUBE_LABEL):
            return Minikube(profile)
    if nodes is None and context.startswith("kind-"):
        return Kind(context.removeprefix("kind-"))
    return Minikube(context) if nodes is None and context == "minikube" else None


def node_architecture(nodes: Sequence[Object], selector: Mapping[str, str]) -> str | None:
    """Returns the architecture of the Linux nodes that match the selector, or None if it is unknown."""
    if ARCHITECTURE_LABEL in selector:
        return selector[ARCHITECTURE_LABEL]
    allowed = (it for it in nodes if selector.items() <= it["metadata"].get("labels", {}).items())
    systems = (node.get("status", {}).get("nodeInfo", {}) for node in allowed)
    found = sorted({it["architecture"] for it in systems if it.get("operatingSystem") == "linux"})
    if len(found) > 1:
        raise SetupError(
            f"The nodes are {' and '.join(found)}, and the images are built for one architecture.\n"
            f"Choose it with --set 'nodeSelector.kubernetes\\.io/arch={found[0]}',"
            " and give each run the same in spec.pod.nodeSelector."
        )
    return found[0] if found else None
