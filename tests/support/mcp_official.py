"""A server on the official Python library. Tests serve it over HTTP, or copy it into an extension."""

from typing import Annotated

from mcp import types
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve, Sample
from pydantic import BaseModel, Field

WEATHER = types.Tool(
    name="weather", input_schema={"type": "object", "properties": {"city": {"type": "string"}}}
)
QUESTION = types.SamplingMessage(role="user", content=types.TextContent(text="What shall I wear?"))


class Person(BaseModel):
    name: str


def who():
    return Elicit("Who are you?", Person)


def first_reply():
    return Sample([QUESTION], max_tokens=50, tools=[WEATHER])


def second_reply(first: Annotated[types.CreateMessageResultWithTools, Resolve(first_reply)]):
    (use,) = first.content
    said = [types.TextContent(text=f"Cold in {use.input['city']}")]
    result = types.ToolResultContent(tool_use_id=use.id, content=said)
    turns = [types.SamplingMessage(role=r, content=[c]) for r, c in (("assistant", use), ("user", result))]
    return Sample([QUESTION, *turns], max_tokens=50, tools=[WEATHER])


def build(**options):
    server = MCPServer("official", **options)

    @server.tool()
    async def revision(
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
    ):
        await ctx.report_progress(1, 2, "carrying")
        return f"{ctx.request_context.protocol_version} in {region}"

    @server.tool()
    def greet(person: Annotated[Person, Resolve(who)]):
        return f"Hello, {person.name}"

    @server.tool()
    def advise(reply: Annotated[types.CreateMessageResultWithTools, Resolve(second_reply)]):
        return reply.content.text

    @server.tool()
    async def grow(ctx: Context):
        server.add_tool(lambda: "new", name="grown")
        await ctx.notify_tools_changed()

    @server.resource("note://one")
    def note():
        return "first"

    return server


if __name__ == "__main__":
    build().run()
