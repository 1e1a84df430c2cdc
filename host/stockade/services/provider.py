from stockade.base.errors import UsageError
from stockade.features.providers.generation import NOT_NOW, Generation
from stockade.services.caller import Caller
from stockade_protocol import pb


async def approve_tool(request: pb.ProviderToolRequest, caller: Caller) -> pb.ToolDecision:
    try:
        return await _generation(caller).approve(request)
    except UsageError as error:
        return pb.ToolDecision(reason=str(error))


async def run_tool(request: pb.ProviderToolRequest, caller: Caller) -> pb.ToolResult:
    return await _generation(caller).run_tool(request)


def _generation(caller: Caller) -> Generation:
    if caller.invocation and isinstance(caller.invocation.receiver, Generation):
        return caller.invocation.receiver
    raise UsageError(NOT_NOW)
