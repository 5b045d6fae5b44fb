"""The JSON Schema of the record's file."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from gate.model.record import RECORD_VERSION, Record

_ALWAYS_THERE = ["version", "verdict", "reasons", "calls", "cases", "trials"]


class _Described(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for name, description in _field_docstrings(schema["cls"]):
            described["properties"].get(name, {})["description"] = description
        # A later Flipgate may add a field without a new version of the format.
        described.pop("additionalProperties", None)
        return described

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def record_schema() -> dict[str, Any]:
    schema = Record.model_json_schema(mode="serialization", schema_generator=_Described)
    schema["properties"]["version"] = {"const": RECORD_VERSION}
    return {"$schema": _Described.schema_dialect, **schema, "required": _ALWAYS_THERE}


def _field_docstrings(model: type) -> Iterator[tuple[str, str]]:
    """Pydantic can read them too, but it does so on import, which would slow every command."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    for statements in pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                yield name, inspect.cleandoc(text)
