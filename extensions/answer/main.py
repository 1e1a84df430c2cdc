"""A tool that ends the run with structured output, so that `stockade -p` prints JSON.

The JSON Schema comes from `--schema JSON`, or else from `schema` in its config, as a table or as JSON.
"""

import json
from typing import Any

from stockade_sdk import Context, Extension, ToolResult, types

ext = Extension()
ext.flag("schema", description="The JSON Schema of the final answer", default=None)

DEFAULT = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
offered = False


def read_schema(given: object) -> dict[str, Any]:
    try:
        schema = json.loads(given) if isinstance(given, str) else given
    except ValueError as error:
        raise ValueError(
            f'The schema is not JSON ({error}). For a file, use --schema "$(cat FILE)".'
        ) from None
    if not isinstance(schema, dict):
        raise ValueError('The schema must be a JSON object, such as {"type": "string"}.')
    return schema


def as_arguments(schema: dict[str, Any]) -> dict[str, Any]:
    """A tool's arguments are always an object, so any other value goes under `value`."""
    if schema.get("type") == "object":
        return schema
    definitions: dict[str, Any] = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return {"type": "object", "properties": {"value": schema}, "required": ["value"], **definitions}


@ext.on("session_start")
async def offer(event: types.SessionStartEvent, ctx: Context) -> None:
    global offered
    if offered:
        return
    schema = read_schema(await ctx.host.flag("schema") or await ctx.config.get("schema") or DEFAULT)
    arguments = as_arguments(schema)

    @ext.tool(
        input_schema=arguments,
        prompt_snippet="Give the final answer, as structured data",
        prompt_guidelines=["Finish every task by calling answer, by itself. Never give the answer as text."],
    )
    async def answer(**given: Any) -> ToolResult:
        """Give the final answer. This ends the run."""
        value = given if arguments is schema else given["value"]
        return ToolResult(json.dumps(value, ensure_ascii=False), details=value, terminate=True)

    await ext.registered()
    offered = True
