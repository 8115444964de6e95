"""The base class of every API model, and validation rules that both the API server and aosctl enforce."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    JsonValue,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

GROUP = "aos-operator.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

JsonObject = Annotated[
    dict[str, JsonValue], WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
]


@dataclass(frozen=True)
class Rule:
    """A validation rule, written in CEL for the API server and in Python for offline validation.

    Put it in a field's `Annotated`, or in a model's `rules`.
    """

    message: str
    cel: str
    predicate: Callable[[Any], object]

    def check(self, value: Any) -> Any:
        if not self.predicate(value):
            raise PydanticCustomError("rule", "{message}", {"message": self.message})
        return value

    def add_to(self, schema: dict[str, Any]) -> dict[str, Any]:
        schema.setdefault("x-kubernetes-validations", []).append({"rule": self.cel, "message": self.message})
        return schema

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self.check, handler(source))

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        return self.add_to(handler(schema))


def _add_rules(schema: dict[str, Any], model: type["Model"]) -> None:
    for rule in model.rules:
        rule.add_to(schema)


class Model(BaseModel):
    """An immutable model with camelCase JSON keys. Unknown fields are errors."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        json_schema_extra=_add_rules,
    )
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        for rule in self.rules:
            rule.check(self)
        return self

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def to_merge_patch(self) -> dict[str, Any]:
        """Return a JSON merge patch. Unset fields are null, which removes any value written earlier."""
        return self.model_dump(mode="json")
