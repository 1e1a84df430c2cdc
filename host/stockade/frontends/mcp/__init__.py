"""`stockade mcp`: lends the sandboxed extensions' tools to another agent."""

import io
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.message import SessionMessage
from mcp.shared.subscriptions import ToolsListChanged

from stockade.base.events import Event
from stockade.frontends.activity import notices
from stockade.frontends.mcp.approval import ClientAsker
from stockade.frontends.mcp.tools import Tools
from stockade.frontends.stdio import Outlet, Wire
from stockade.host import Options, open_workbench

_LOG_BACKLOG_MB = 4
_LOG_GRACE_SECONDS = 1


def run(options: Options) -> int:
    wire, log = Wire(), Outlet(2, _LOG_BACKLOG_MB)
    try:
        return wire.run(lambda: _serve(options, wire, log))
    finally:
        log.finish(_LOG_GRACE_SECONDS)


async def _serve(options: Options, wire: Wire, log: Outlet) -> int:
    def draw(event: Event, session_id: str) -> None:
        notices(text := io.StringIO(), event)
        if text.tell():
            log.write(text.getvalue())

    asker = ClientAsker()
    async with open_workbench(options, asker=asker, listener=draw, preload=False) as workbench:
        tools = Tools(workbench, asker)
        if not tools.listed():
            workbench.env.notify(
                "No extension offers a tool. Name one with -e, or run `stockade ext install`."
            )
        with workbench.env.events.listening(tools.notice):
            await _Server(tools, wire).serve()
    return 0


class _Server:
    def __init__(self, tools: Tools, wire: Wire) -> None:
        self._tools, self._wire = tools, wire
        # Since 2026-07-28 a client subscribes to changes. Before, it was told of them after the handshake.
        self._subscribers = InMemorySubscriptionBus()
        self._greeted: ServerSession | None = None

    async def serve(self) -> None:
        server: Server[Any] = Server(
            "stockade",
            version=version("stockade"),
            on_list_tools=self._list,
            on_call_tool=self._tools.call,
            on_subscriptions_listen=ListenHandler(self._subscribers),
        )
        server.add_notification_handler("notifications/initialized", types.NotificationParams, self._greet)
        feed, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, drain = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            with feed:
                async for record in self._wire.json_rpc():
                    try:
                        message = types.jsonrpc_message_adapter.validate_python(record, by_name=False)
                    except ValueError:
                        request_id = record.get("id") if "method" in record else None
                        self._wire.reject(request_id, types.INVALID_REQUEST, "This is not an MCP message.")
                    else:
                        await feed.send(SessionMessage(message))

        async def write() -> None:
            with drain:
                async for each in drain:
                    self._wire.send(each.message.model_dump(mode="json", by_alias=True, exclude_unset=True))

        async with anyio.create_task_group() as writing:
            writing.start_soon(write)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(read)
                tasks.start_soon(self._tell_of_changes)
                offered = server.create_initialization_options(NotificationOptions(tools_changed=True))
                await server.run(incoming, outgoing, offered)
                tasks.cancel_scope.cancel()

    async def _list(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools.listed())

    async def _greet(self, context: ServerRequestContext[Any], params: object) -> None:
        self._greeted = context.session

    async def _tell_of_changes(self) -> None:
        async for _ in self._tools.changes():
            await self._subscribers.publish(ToolsListChanged())
            if self._greeted:
                await self._greeted.send_tool_list_changed()
