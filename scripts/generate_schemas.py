"""Writes the JSON Schemas of the manifest, the settings and the policy, from the models that read them."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from stockade.base.settings import Settings
from stockade.packages.manifest import Manifest
from stockade.policy.team import Policy

FOLDER = Path(__file__).resolve().parents[1] / "schemas"
MODELS: dict[str, tuple[str, type[BaseModel]]] = {
    "manifest": ("stockade.toml", Manifest),
    "settings": ("settings.toml", Settings),
    "policy": ("policy.toml", Policy),
}


class ForToml(GenerateJsonSchema):
    """TOML has no null, and a table's defaults are told by its keys."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if isinstance(schema.get("default"), BaseModel | frozenset | None):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def text_of(name: str) -> str:
    title, model = MODELS[name]
    schema = model.model_json_schema(schema_generator=ForToml)
    if model is Policy:  # There, a limit that is absent is no ceiling.
        for limit in schema["$defs"]["LimitSettings"]["properties"].values():
            limit.pop("default", None)
    return json.dumps({"$schema": ForToml.schema_dialect, **schema, "title": title}, indent=2) + "\n"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for each in MODELS:
        (FOLDER / f"{each}.schema.json").write_text(text_of(each), encoding="utf-8")
