"""What the built-in tools share: declaring one from the model of its arguments."""

import os
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from stockade.base.content import text_result, to_json
from stockade.base.errors import Refused, StockadeError
from stockade.base.settings import ToolApproval
from stockade.base.tool import Call, Preview, Tool, ToolError, ToolRefused
from stockade_protocol import pb

A = TypeVar("A", bound=BaseModel)
T = TypeVar("T")


def expand_path(path: str) -> str:
    """Some models mark a path with @, as users do in prompts."""
    path = path.removeprefix("@") or "."
    return os.path.expanduser(path) if path == "~" or path.startswith("~/") else path


PathArgument = Annotated[str, AfterValidator(expand_path)]


class _PlainSchema(GenerateJsonSchema):
    """Without titles and null alternatives, which cost tokens and which some providers reject."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


@cache
def _schema(arguments: type[BaseModel]) -> object:
    schema = arguments.model_json_schema(schema_generator=_PlainSchema)
    definitions = schema.pop("$defs", {})
    for part in (schema, *definitions.values()):
        del part["title"]
    for field in schema["properties"].values():
        if reference := field.get("items", {}).get("$ref"):
            field["items"] = definitions[reference.rpartition("/")[2]]
    return schema


def declare(
    name: str,
    arguments: type[A],
    run: Callable[[A, Call], Awaitable[str | pb.ToolResult]],
    *,
    description: str,
    snippet: str,
    approval: ToolApproval,
    guidelines: Sequence[str] = (),
    preview: Callable[[A, Call], Awaitable[Preview]] | None = None,
    must_ask: Callable[[A, Call], Awaitable[str | None]] | None = None,
) -> Tool:
    """Every failure that can be explained leaves the tool, and its preview, as a ToolError."""

    async def attempt(call: Call, action: Callable[[A, Call], Awaitable[T]]) -> T:
        try:
            parsed = arguments.model_validate(call.input)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors())
            raise ToolError(f"Bad arguments for {name}. {'; '.join(problems)}.") from None
        try:
            return await action(parsed, call)
        except StockadeError as error:
            raise (ToolRefused if isinstance(error, Refused) else ToolError)(str(error)) from None

    async def run_call(call: Call) -> pb.ToolResult:
        result = await attempt(call, run)
        return text_result(result) if isinstance(result, str) else result

    return Tool(
        spec=pb.ToolSpec(
            name=name,
            description=description,
            input_schema=to_json(_schema(arguments)),
            prompt_snippet=snippet,
            prompt_guidelines=guidelines,
        ),
        run=run_call,
        approval=approval,
        preview=(lambda call: attempt(call, preview)) if preview else None,
        must_ask_about=(lambda call: attempt(call, must_ask)) if must_ask else None,
    )
