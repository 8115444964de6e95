"""spec.pod: where sandbox pods run. Nothing here can give one more rights."""

import re
from typing import Annotated, Literal

from pydantic import Field, StrictInt

from aos_operator.api.model import Model, Rule
from aos_operator.api.names import MAX_LABEL_LENGTH, Labels, LocalObject, ObjectName

# Kubernetes, runtimes, network plugins, meshes, autoscalers and vaults take orders from these.
_RESERVED = (
    "(^|[.])(kubernetes|k8s|cncf|openshift|istio|linkerd|kuma|cilium|projectcalico|ovn|karpenter|amazonaws"
    "|hashicorp|katacontainers|gvisor|containerd)[./]"
)


class Toleration(Model):
    """A taint that the pods may run under, as in a pod's own spec."""

    key: Annotated[str, Field(max_length=317)] | None = None
    """The taint's key. Default: any."""
    operator: Literal["Equal", "Exists"] | None = None
    """Default: Equal."""
    value: Annotated[str, Field(max_length=MAX_LABEL_LENGTH)] | None = None
    """For Equal."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """Default: any."""
    toleration_seconds: Annotated[StrictInt, Field(ge=0, le=2**31 - 1)] | None = None
    """For NoExecute: how long a running pod stays."""


class PodSettings(Model):
    """Added to every sandbox's pod."""

    node_selector: Labels = {}
    """Labels that its node must have. Keep a run to one type of node, since speed affects the score."""
    tolerations: Annotated[list[Toleration], Field(max_length=32)] = []
    """Taints that it may run under."""
    runtime_class_name: ObjectName | None = None
    """A RuntimeClass, such as that of gVisor or Kata."""
    image_pull_secrets: Annotated[list[LocalObject], Field(max_length=16)] = []
    """For the images of tasks and of the agent."""
    annotations: Annotated[
        dict[str, Annotated[str, Field(max_length=4096)]],
        Field(max_length=32),
        Rule(
            "may not be those of Kubernetes, a runtime, a network plugin, a mesh, an autoscaler or a vault",
            f"self.all(name, !name.matches('{_RESERVED}'))",
            lambda annotations: not any(re.search(_RESERVED, name) for name in annotations),
        ),
    ] = {}
    """For your own tools, such as cost reports."""
