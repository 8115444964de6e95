"""Lists the three resources with their models and kubectl columns, and builds their CRDs."""

from dataclasses import dataclass
from typing import NamedTuple

from aos_operator.api.model import GROUP, VERSION, Model
from aos_operator.api.names import MAX_LABEL_LENGTH
from aos_operator.api.run import MUTABLE_FIELDS, RunSpec
from aos_operator.api.schema import Schema, kubernetes_schema
from aos_operator.api.status import RunStatus
from aos_operator.api.trial import ArrivalSpec, ArrivalStatus, TrialSpec, TrialStatus

NAME_TOO_LONG = f"the name must be at most {MAX_LABEL_LENGTH} characters, because it is used as a label"


class Column(NamedTuple):
    """A column of `kubectl get`. A wide column appears only with `-o wide`."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False


@dataclass(frozen=True)
class Resource:
    kind: str
    short_name: str
    description: str
    spec: type[Model]
    status: type[Model]
    columns: tuple[Column, ...]
    mutable_fields: tuple[str, ...] = ()

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"


_PHASE = Column("Phase", ".status.phase")
_AGE = Column("Age", ".metadata.creationTimestamp", "date")
_MESSAGE = Column("Message", ".status.message", wide=True)

RUN = Resource(
    kind="BenchmarkRun",
    short_name="brun",
    description=(
        "A BenchmarkRun measures one agent on a suite of tasks. It runs each task alone, and runs the tasks"
        " as streams on a shared machine."
    ),
    spec=RunSpec,
    status=RunStatus,
    mutable_fields=MUTABLE_FIELDS,
    columns=(
        _PHASE,
        Column("Trials", ".status.columns.trials"),
        Column("Policy", ".status.columns.policy"),
        Column("Isolated", ".status.columns.isolated"),
        Column("Stream", ".status.columns.stream"),
        Column("Delta", ".status.columns.delta"),
        _AGE,
        Column("Model", ".status.modelName"),
        Column("Agent", ".spec.agent.kind", wide=True),
        Column("Cost", ".status.model.costUsd", "number", wide=True),
        Column("Sharing", ".status.machine.sharing", wide=True),
        _MESSAGE,
    ),
)

TRIAL = Resource(
    kind="BenchmarkTrial",
    short_name="btrial",
    description=(
        "A BenchmarkTrial is one attempt at one workload under one policy, or at one task alone. Only the"
        " operator writes it."
    ),
    spec=TrialSpec,
    status=TrialStatus,
    columns=(
        Column("Setting", ".spec.setting"),
        Column("Policy", ".spec.policy"),
        _PHASE,
        Column("Queued", ".status.tasks.queued", "integer"),
        Column("Running", ".status.tasks.running", "integer"),
        Column("Score", ".status.score", "number"),
        _AGE,
        Column("Retry", ".status.retry", "integer", wide=True),
        Column("Node", ".status.node", wide=True),
        _MESSAGE,
    ),
)

ARRIVAL = Resource(
    kind="TaskArrival",
    short_name="arrival",
    description=(
        "A TaskArrival is one task in one trial. The operator creates it, unless the workload's arrival"
        " process is External."
    ),
    spec=ArrivalSpec,
    status=ArrivalStatus,
    columns=(
        Column("Task", ".spec.task"),
        Column("Policy", r".metadata.labels.aos-operator\.dev/policy"),
        _PHASE,
        Column("Outcome", ".status.outcome"),
        Column("Reward", ".status.reward", "number"),
        _AGE,
        Column("Released", ".status.releasedSeconds", "number", wide=True),
        Column("Started", ".status.startedSeconds", "number", wide=True),
        Column("Finished", ".status.finishedSeconds", "number", wide=True),
        _MESSAGE,
    ),
)

RESOURCES = (RUN, TRIAL, ARRIVAL)


def build_crd(resource: Resource) -> Schema:
    """Return the resource's CustomResourceDefinition."""
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": column.name, "type": column.type, "jsonPath": column.path}
            | ({"priority": 1} if column.wide else {})
            for column in resource.columns
        ],
        "schema": {"openAPIV3Schema": _root_schema(resource)},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": resource.kind,
                "singular": resource.kind.lower(),
                "plural": resource.plural,
                "shortNames": [resource.short_name],
                "categories": ["aos"],
            },
            "versions": [version],
        },
    }


def _root_schema(resource: Resource) -> Schema:
    spec = kubernetes_schema(resource.spec)
    _add_immutability_rules(spec, resource.mutable_fields)
    root: Schema = {
        "description": resource.description,
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": spec, "status": kubernetes_schema(resource.status) | {"default": {}}},
    }
    if resource is not ARRIVAL:
        rule = f"size(self.metadata.name) <= {MAX_LABEL_LENGTH}"
        root["x-kubernetes-validations"] = [{"rule": rule, "message": NAME_TOO_LONG}]
    return root


def _add_immutability_rules(spec: Schema, mutable: tuple[str, ...]) -> None:
    """Add a CEL rule for each field of the spec that may not change after the object is created."""
    rules = spec.setdefault("x-kubernetes-validations", [])
    for name, field in spec["properties"].items():
        if name in mutable:
            continue
        unchanged = f"self.{name} == oldSelf.{name}"
        if name not in spec["required"] and "default" not in field:
            unchanged = f"has(self.{name}) == has(oldSelf.{name}) && (!has(self.{name}) || {unchanged})"
        message = f"{name} cannot be changed: use a new name, or delete this object first"
        rules.append({"rule": unchanged, "message": message, "fieldPath": f".{name}"})
