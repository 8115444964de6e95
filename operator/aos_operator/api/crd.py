"""Turns a resource's pydantic models into its CustomResourceDefinition."""

from typing import Any

from aos_operator.api.model import GROUP, VERSION, Model
from aos_operator.api.names import LABEL_LIMIT
from aos_operator.api.resources import ARRIVAL, Resource

Schema = dict[str, Any]

NAME_TOO_LONG = f"the name must be at most {LABEL_LIMIT} characters, because it is used as a label"


def definition(resource: Resource) -> Schema:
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
    spec = schema_of(resource.spec)
    _freeze(spec, resource.mutable_fields)
    root: Schema = {
        "description": resource.description,
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": spec, "status": schema_of(resource.status) | {"default": {}}},
    }
    if resource is not ARRIVAL:
        rule = f"size(self.metadata.name) <= {LABEL_LIMIT}"
        root["x-kubernetes-validations"] = [{"rule": rule, "message": NAME_TOO_LONG}]
    return root


def _freeze(spec: Schema, mutable: tuple[str, ...]) -> None:
    rules = spec.setdefault("x-kubernetes-validations", [])
    for name, field in spec["properties"].items():
        if name in mutable:
            continue
        unchanged = f"self.{name} == oldSelf.{name}"
        if name not in spec["required"] and "default" not in field:
            unchanged = f"has(self.{name}) == has(oldSelf.{name}) && (!has(self.{name}) || {unchanged})"
        message = f"{name} cannot be changed: use a new name, or delete this object first"
        rules.append({"rule": unchanged, "message": message, "fieldPath": f".{name}"})


def schema_of(model: type[Model]) -> Schema:
    schema = model.model_json_schema()
    return _structural(schema, schema.pop("$defs", {}))


def _structural(schema: Schema, definitions: Schema) -> Schema:
    """Kubernetes takes no references, no null and no closed objects, which is how pydantic writes."""
    schema = dict(schema)
    if choices := schema.pop("anyOf", None):
        (only,) = (choice for choice in choices if choice != {"type": "null"})
        schema = only | schema
    if reference := schema.pop("$ref", None):
        schema = definitions[reference.rpartition("/")[2]] | schema

    schema.pop("title", None)
    if "description" in schema:
        schema = {"description": " ".join(schema.pop("description").split())} | schema
    if isinstance(values := schema.pop("additionalProperties", None), dict):
        schema["additionalProperties"] = _structural(values, definitions)
    if "items" in schema:
        schema["items"] = _structural(schema["items"], definitions)
    if "properties" in schema:
        fields = schema.pop("properties").items()
        schema["properties"] = {name: _structural(field, definitions) for name, field in fields}

    # An empty default list or map would only add noise to every stored object.
    default = schema.pop("default", None)
    if default not in (None, [], {}):
        schema["default"] = without_nulls(default)
    return schema


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
