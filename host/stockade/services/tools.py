import secrets

from stockade.base.errors import StockadeError, UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.boundary.calls.tool_call import ToolCall
from stockade.services.caller import Caller
from stockade.services.paths import granted_path
from stockade.services.waiting import unless_cancelled
from stockade_protocol import pb


async def list_(request: pb.Empty, caller: Caller) -> pb.ToolInfos:
    active, callable_ = caller.agent.tools(), caller.agent.callable_tools()
    return pb.ToolInfos(
        tools=(
            pb.ToolInfo(
                spec=tool.spec, extension=tool.extension, active=name in active, callable=name in callable_
            )
            for name, tool in caller.agent.all_tools().items()
        )
    )


async def set_active(request: pb.Names, caller: Caller) -> None:
    known = caller.agent.all_tools()
    for name in request.names:
        if name not in known:
            raise UsageError(f"There is no tool named {one_line(name)}.{did_you_mean(name[:80], known)}")
    caller.agent.active_tools = set(request.names)


async def call(request: pb.CallRequest, caller: Caller) -> pb.ToolResult:
    agent, parent = caller.agent, caller.invocation
    made = pb.ToolCall(
        id=f"ext-{secrets.token_hex(8)}", name=request.name[:200], arguments=request.input.text
    )
    if parent and parent.tool_call_id:
        parent.calls_made += 1
        made.id = f"{parent.tool_call_id}/{parent.calls_made}"
    way = ToolCall(agent, made, agent.callable_tools(), caller=caller.name)
    if ended := await unless_cancelled(caller, way.run):
        return ended.result
    raise StockadeError("The tool was stopped, because the call that it ran for was cancelled.")


async def lock_file(request: pb.Path, caller: Caller) -> pb.Id:
    files, path = caller.files, granted_path(caller, request.path, "write")
    queue = files.mutation(await files.use(lambda view: view.resolve_to_write(path)))
    turns = caller.features.file_turns
    return pb.Id(id=await turns.take(caller.extension, caller.link, caller.invocation, queue))


async def unlock_file(request: pb.Id, caller: Caller) -> None:
    caller.features.file_turns.end(caller.name, request.id)
