"""Defines `spec.pod` of a BenchmarkRun: where sandbox pods run. No field may give a pod more privileges."""

import re
from typing import Annotated, Literal

from pydantic import Field, StrictInt

from aos_operator.api.model import Model, Rule
from aos_operator.api.names import MAX_LABEL_LENGTH, Labels, LocalObject, ObjectName

# Annotations in these domains configure Kubernetes, runtimes, network plugins, meshes, autoscalers or vaults.
_RESERVED_DOMAINS = (
    "(^|[.])(kubernetes|k8s|cncf|openshift|istio|linkerd|kuma|cilium|projectcalico|ovn|karpenter|amazonaws"
    "|hashicorp|katacontainers|gvisor|containerd)[./]"
)


class Toleration(Model):
    """A taint that the pods tolerate, written as in a pod's own spec."""

    key: Annotated[str, Field(max_length=317)] | None = None
    """The key of the taint. By default any key matches."""
    operator: Literal["Equal", "Exists"] | None = None
    """How the taint's value is matched. The default is `Equal`."""
    value: Annotated[str, Field(max_length=MAX_LABEL_LENGTH)] | None = None
    """The value that the taint must have, for operator `Equal`."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The effect that the taint must have. By default any effect matches."""
    toleration_seconds: Annotated[StrictInt, Field(ge=0, le=2**31 - 1)] | None = None
    """How long a running pod may stay on a tainted node, for effect `NoExecute`."""


class PodSettings(Model):
    """Settings that are added to every sandbox's pod."""

    node_selector: Labels = {}
    """Labels that the pod's node must have. Keep a run on one type of node, because a node's speed affects
    the score."""
    tolerations: Annotated[list[Toleration], Field(max_length=32)] = []
    """The taints that the pod tolerates."""
    runtime_class_name: ObjectName | None = None
    """The RuntimeClass that runs the pod. See the support matrix for the runtimes that have been tested. Its
    overhead is not taken from the tasks' resources."""
    image_pull_secrets: Annotated[list[LocalObject], Field(max_length=16)] = []
    """The Secrets that are used to pull the images of the tasks and the agent."""
    annotations: Annotated[
        dict[str, Annotated[str, Field(max_length=4096)]],
        Field(max_length=32),
        Rule(
            "may not be those of Kubernetes, a runtime, a network plugin, a mesh, an autoscaler or a vault",
            f"self.all(name, !name.matches('{_RESERVED_DOMAINS}'))",
            lambda annotations: not any(re.search(_RESERVED_DOMAINS, name) for name in annotations),
        ),
    ] = {}
    """Annotations for your own tools, such as cost reports. Those that Kubernetes or common add-ons act on
    are rejected."""
