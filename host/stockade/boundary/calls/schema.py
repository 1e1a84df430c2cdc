"""Tools' JSON Schemas. The library that checks them is slow to import, so it loads at the first call."""

from functools import lru_cache
from typing import Protocol, cast

from stockade.base.content import parse_json
from stockade.base.lazy import lazy_module

_validator = lazy_module("stockade.boundary.calls.validator")


class Schema(Protocol):
    def check(self, value: object) -> None:
        """Raises ValueError, naming the argument that does not fit."""


@lru_cache(maxsize=1024)
def schema_of(text: str) -> Schema:
    return cast(Schema, _validator.Validator(parse_json(text) if text else {}))


def vet_schema(schema: object) -> None:
    """Raises ValueError unless the schema describes a tool's arguments."""
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise ValueError('it must have "type": "object"')
