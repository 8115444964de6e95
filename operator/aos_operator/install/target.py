"""What kind of cluster it is, and so how an image gets to its nodes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aos_operator.errors import ClusterError
from aos_operator.kube.api_server import Object

ARCHITECTURE_LABEL = "kubernetes.io/arch"
_MINIKUBE_LABEL = "minikube.k8s.io/name"
_KIND_NODE = re.compile("kind://(?P<provider>[^/]+)/(?P<name>[^/]+)/.+")


@dataclass(frozen=True)
class Embedded:
    pass


@dataclass(frozen=True)
class Kind:
    name: str
    provider: str = ""  # the engine that runs its nodes


@dataclass(frozen=True)
class Minikube:
    profile: str


Local = Embedded | Kind | Minikube


def recognise(context: str, nodes: Sequence[Object] | None) -> Kind | Minikube | None:
    """A context can be renamed, so its name counts only if the nodes may not be listed."""
    for node in nodes or ():
        if found := _KIND_NODE.fullmatch(node.get("spec", {}).get("providerID", "")):
            return Kind(found["name"], found["provider"])
        if profile := node["metadata"].get("labels", {}).get(_MINIKUBE_LABEL):
            return Minikube(profile)
    if nodes is None and context.startswith("kind-"):
        return Kind(context.removeprefix("kind-"))
    return Minikube(context) if nodes is None and context == "minikube" else None


def architecture(nodes: Sequence[Object], selector: Mapping[str, str]) -> str | None:
    """That of the Linux nodes which the selector allows. None if no node tells."""
    if ARCHITECTURE_LABEL in selector:
        return selector[ARCHITECTURE_LABEL]
    allowed = (it for it in nodes if selector.items() <= it["metadata"].get("labels", {}).items())
    systems = (node.get("status", {}).get("nodeInfo", {}) for node in allowed)
    found = sorted({it["architecture"] for it in systems if it.get("operatingSystem") == "linux"})
    if len(found) > 1:
        raise ClusterError(
            f"The nodes are {' and '.join(found)}, and the images are built for one architecture.\n"
            f"Choose it with --set 'nodeSelector.kubernetes\\.io/arch={found[0]}',"
            " and give each run the same in spec.pod.nodeSelector."
        )
    return found[0] if found else None
