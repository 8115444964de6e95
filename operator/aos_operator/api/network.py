"""Defines `spec.network` of a BenchmarkRun: what a sandbox's pod may connect to."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field, StrictBool, StrictInt

from aos_operator.api.model import Model, Rule
from aos_operator.api.names import Labels, ObjectName

Port = Annotated[StrictInt, Field(ge=1, le=65535)]


class NetworkMode(StrEnum):
    MODEL_ONLY = "ModelOnly"
    ALLOW_LIST = "AllowList"
    PUBLIC = "Public"


class Destination(Model):
    """A host, a range of addresses, or a set of pods. Give exactly one of `host`, `cidr` and `namespace`."""

    host: ObjectName | None = None
    """A DNS name, or a Service written as NAME or NAME.NAMESPACE.svc. Wildcards are not supported. The
    operator resolves it into the pod's /etc/hosts, so for a host whose addresses change within hours, use
    `cidr` or `Public`. A Service is matched by its selector. If it has none, allow its namespace or address
    range."""
    cidr: Annotated[str, Field(max_length=49, pattern="^[0-9a-fA-F:.]+/[0-9]{1,3}$")] | None = None
    """A range of addresses, such as 10.1.0.0/16. If a private range is only part of a wider range given
    here, the private range stays blocked."""
    namespace: ObjectName | None = None
    """A namespace whose pods may be reached."""
    pod_labels: Labels = {}
    """Labels that narrow `namespace` to the pods that have them."""
    ports: Annotated[list[Port], Field(max_length=32)] = []
    """The TCP ports that may be reached. By default all ports are allowed."""

    rules = (
        Rule(
            "give exactly one of host, cidr and namespace",
            "[has(self.host), has(self.cidr), has(self.__namespace__)].exists_one(given, given)",
            lambda it: [it.host, it.cidr, it.namespace].count(None) == 2,
        ),
        Rule(
            "podLabels needs namespace",
            "!has(self.podLabels) || size(self.podLabels) == 0 || has(self.__namespace__)",
            lambda it: not it.pod_labels or it.namespace,
        ),
    )


class Network(Model):
    """What a sandbox's pod may connect to. It takes effect only if the cluster enforces NetworkPolicies,
    which the run's NetworkEnforced condition reports."""

    mode: NetworkMode = NetworkMode.PUBLIC
    """How much of the network is open. `ModelOnly` allows only the model and the judge. `AllowList` also
    allows the destinations in `allow`. `Public` also allows every public address, unless a task's own network
    settings restrict it. It opens DNS, and IPv6 only if pods have no IPv4. In the other modes, DNS is open
    only if `allow` has a range, a namespace or a headless Service."""
    allow: Annotated[list[Destination], Field(max_length=64)] = []
    """Additional destinations to allow. They may have private addresses."""
    require_enforcement: StrictBool | None = None
    """Whether an agent starts only after its pod's NetworkPolicy has been observed to be enforced. The
    default is true for every agent except `reference` and `noop`. Set it to false to accept an open network,
    which the results then state. The Helm chart can forbid that."""

    rules = (
        Rule(
            "allow needs mode AllowList or Public",
            "self.mode != 'ModelOnly' || !has(self.allow) || size(self.allow) == 0",
            lambda it: it.mode is not NetworkMode.MODEL_ONLY or not it.allow,
        ),
        Rule(
            "mode AllowList needs allow; for nothing but the model, use ModelOnly",
            "self.mode != 'AllowList' || has(self.allow) && size(self.allow) > 0",
            lambda it: it.mode is not NetworkMode.ALLOW_LIST or it.allow,
        ),
    )
