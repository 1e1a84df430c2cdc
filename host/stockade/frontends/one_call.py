"""`stockade call`: one tool, with no model."""

import sys
from functools import partial

from stockade.base.content import from_json, parse_json, text_of, to_json
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.events import Event
from stockade.base.text import did_you_mean, inert, one_line
from stockade.base.tool import Tool
from stockade.boundary.calls.schema import schema_of
from stockade.boundary.calls.tool_call import ToolCall
from stockade.frontends.activity import notices
from stockade.frontends.interrupts import Interrupts
from stockade.host import Options, Workbench, open_workbench
from stockade_protocol import pb


def run(options: Options, tool_name: str, arguments: str) -> int:
    try:
        value = parse_json(arguments)
    except ValueError as error:
        raise UsageError(
            f"""The arguments are not JSON: {error}. Write them as '{{"text": "hello"}}'."""
        ) from None
    return Interrupts().run(partial(_run, options, tool_name, to_json(value)))


async def _run(options: Options, tool_name: str, arguments: pb.Json) -> int:
    def draw(event: Event, session_id: str) -> None:
        if isinstance(event, pb.ToolExecutionUpdateEvent) and sys.stderr.isatty():
            print(f"… {one_line(event.text)}", file=sys.stderr)
        notices(sys.stderr, event)

    async with open_workbench(options, listener=draw, preload=False) as workbench:
        tool = _find(workbench, tool_name)
        name = tool.spec.name
        try:
            schema_of(tool.spec.input_schema.text).check(from_json(arguments))
        except ValueError as error:
            raise UsageError(f"The arguments of {name} do not fit: {error}") from None
        call = pb.ToolCall(id="call", name=name, arguments=arguments.text)
        ended = await ToolCall(workbench.agent, call, {name: tool}, caller="user", typed=True).run()
        text = text_of(ended.result.content)
        if ended.result.is_error:
            raise (Refused if ended.refused else StockadeError)(text)
        print(inert(text))
    return 0


def _find(workbench: Workbench, name: str) -> Tool:
    """The extension's own tool, even if it had to be prefixed; or else a built-in one."""
    extension, tools = workbench.extensions.all[0], workbench.agent.all_tools()
    if tool := tools.get(f"{extension.name}_{name}") or tools.get(name):
        return tool
    if any(refusal.capability == "tools" for refusal in extension.refusals):
        extension.require("tools")
    own = [each for each, tool in tools.items() if tool.extension]
    hint = did_you_mean(name, own) or f" Its tools are: {', '.join(own) or 'none'}."
    raise UsageError(f"{extension.name} has no tool named {one_line(name)}.{hint}")
