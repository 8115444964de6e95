"""Validates user data against an API model as the API server would, and derives a model's CRD schema."""

from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from aos_operator.api.model import Model
from aos_operator.api.problems import InvalidInputError, Problem, did_you_mean, invisible_character_hint

M = TypeVar("M", bound=Model)
Schema = dict[str, Any]

_MESSAGES_BY_ERROR_TYPE = {
    "missing": "is required",
    "string_type": "must be text; put it in quotes",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
    "bool_type": "must be true or false, without quotes",
    "model_type": "must be a mapping of fields",
    "dict_type": "must be a mapping",
    "list_type": "must be a list",
}


def parse_spec(model: type[M], spec: Any, root: str = "spec") -> M:
    """Validate `spec`, or raise InvalidInputError. `root` is the path with which the errors' fields begin."""
    try:
        return model.model_validate(without_nulls(spec), by_name=False)
    except ValidationError as error:
        schema = kubernetes_schema(model)
        raise InvalidInputError([_to_problem(details, schema, root) for details in error.errors()]) from error


def _to_problem(details: ErrorDetails, schema: Schema, root: str) -> Problem:
    """Reword one of pydantic's errors for a user who wrote YAML."""
    location = details["loc"]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    field = (root + "".join(steps)).removeprefix(".")
    if details["type"] == "extra_forbidden":
        known = _schema_at(schema, location[:-1])["properties"]
        name = str(location[-1])
        if name == "useIsolated":
            return Problem(field, "no longer exists; remove it, and consider sharing: Pod")
        if ":" in name:
            fix = invisible_character_hint(name) or "; put a space after the colon"
            return Problem(field, f"unknown field{fix}")
        fix = did_you_mean(name, known) or f"; the fields here are {', '.join(known)}"
        return Problem(field, f"unknown field{fix}")
    if details["type"] == "enum":
        known = _schema_at(schema, location)["enum"]
        return Problem(
            field, f"must be one of {', '.join(known)}{did_you_mean(str(details['input']), known)}"
        )
    found = details["input"]
    message = _MESSAGES_BY_ERROR_TYPE.get(details["type"]) or details["msg"].replace("Input should", "must")
    if details["type"] == "literal_error" and found == details.get("ctx", {}).get("expected"):
        message += ", without quotes"  # as in `version: "1"`
    if not isinstance(found, str):
        message = message.removesuffix(", without quotes")
    if isinstance(found, str | int | float) and len(repr(found)) <= 40:
        message += f" (found {found!r})"
    if isinstance(found, str) and details["type"] != "string_too_long":
        message += invisible_character_hint(found)
    elif isinstance(found, dict) and details["type"] == "rule":
        message += invisible_character_hint("".join(map(str, found)))
    return Problem(field, message)


def _schema_at(schema: Schema, location: tuple[int | str, ...]) -> Schema:
    for step in location:
        schema = schema["items"] if isinstance(step, int) else schema["properties"][step]
    return schema


def kubernetes_schema(model: type[Model]) -> Schema:
    schema = model.model_json_schema()
    return _to_structural(schema, schema.pop("$defs", {}))


def _to_structural(schema: Schema, definitions: Schema) -> Schema:
    """Make a structural schema. Kubernetes accepts none of pydantic's references, nulls or closed objects."""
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
        schema["additionalProperties"] = _to_structural(values, definitions)
    if "items" in schema:
        schema["items"] = _to_structural(schema["items"], definitions)
    if "properties" in schema:
        fields = schema.pop("properties").items()
        schema["properties"] = {name: _to_structural(field, definitions) for name, field in fields}

    # An empty default list or map would only add noise to every stored object.
    default = schema.pop("default", None)
    if default not in (None, [], {}):
        schema["default"] = without_nulls(default)
    return schema


def without_nulls(value: Any) -> Any:
    """Drop the fields that are null, as the API server does.

    A key with a colon in it is kept, so that it is reported: YAML reads `{cpu:2}` as the key "cpu:2" with no
    value, and does the same if the space after the colon is a no-break space.
    """
    if isinstance(value, dict):
        return {key: without_nulls(it) for key, it in value.items() if it is not None or ":" in str(key)}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
