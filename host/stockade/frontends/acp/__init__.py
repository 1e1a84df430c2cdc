"""`stockade acp`: the Agent Client Protocol, by which editors run an agent."""

import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection
from anyio.abc import TaskGroup

from stockade.base.errors import StockadeError, UsageError, leaves
from stockade.base.events import Notice
from stockade.base.text import inert, one_line
from stockade.frontends.acp.thread import Thread
from stockade.frontends.activity import notices
from stockade.frontends.json_shapes import moment
from stockade.frontends.stdio import Record, Wire
from stockade.frontends.validation import validated
from stockade.host import Options
from stockade.host.shared import Host, open_host
from stockade.sessions.store import SessionStore

_INVALID_PARAMS, _FAILED = -32602, -32603
_MCP_NOT_LOADED = (
    "The editor's MCP servers ({names}) are not loaded, because they would run outside the sandbox. "
    "To use one, run `stockade ext import` on a JSON file that lists it under mcpServers, or "
    '`stockade ext install` on a folder whose stockade.toml has runtime = "mcp" and its command.'
)


def run(options: Options) -> int:
    wire = Wire()

    async def serve() -> int:
        async with open_host(options, _warn) as host, anyio.create_task_group() as tasks:
            await _Server(host, wire, options, tasks).serve()
        return 0

    return wire.run(serve)


def _warn(text: str) -> None:
    notices(sys.stderr, Notice(text, "warning"))


class _Server:
    """It is also the library's transport, so that all that is sent keeps one order."""

    def __init__(self, host: Host, wire: Wire, options: Options, tasks: TaskGroup) -> None:
        self._host, self._wire, self._options, self._tasks = host, wire, options, tasks
        self._incoming = wire.json_rpc()
        self._connection = Connection(self._handle, self, listening=False)
        self._threads: dict[str, Thread] = {}
        self._has_forms = False
        self._methods: dict[str, tuple[Any, Callable[[Any], Awaitable[Record]]]] = {
            "initialize": (schema.InitializeRequest, self._initialize),
            "session/new": (schema.NewSessionRequest, self._new),
            "session/load": (schema.LoadSessionRequest, self._load),
            "session/list": (schema.ListSessionsRequest, self._list),
            "session/close": (schema.CloseSessionRequest, self._close),
            "session/prompt": (schema.PromptRequest, self._prompt),
            "session/cancel": (schema.CancelNotification, self._cancel),
            "session/set_mode": (schema.SetSessionModeRequest, self._set_mode),
            "session/set_config_option": (schema.SetSessionConfigOptionSelectRequest, self._set_option),
        }

    async def serve(self) -> None:
        try:
            await self._connection.main_loop()
        finally:
            with anyio.CancelScope(shield=True):
                await self._connection.close()
            for thread in self._threads.values():
                self._tasks.start_soon(thread.close)

    async def receive(self) -> Record | None:
        return await anext(self._incoming, None)

    async def send(self, message: Record) -> None:
        self._wire.send(message)
        # Only now does the editor know the session that its updates name.
        if thread := self._threads.get((message.get("result") or {}).get("sessionId", "")):
            thread.updates.release()

    async def close(self) -> None:
        """The wire outlives the connection."""

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Record | None:
        if method not in self._methods:
            if is_notification:
                return None
            raise RequestError.method_not_found(method)
        model, handler = self._methods[method]
        try:
            return await handler(validated(model, params or {}))
        except (StockadeError, ExceptionGroup) as failure:
            if not isinstance(error := leaves(failure)[0], StockadeError):
                raise
            if is_notification:
                return None
            code = _INVALID_PARAMS if isinstance(error, UsageError) else _FAILED
            raise RequestError(code, inert(str(error))) from None

    async def _initialize(self, request: schema.InitializeRequest) -> Record:
        offered = request.client_capabilities
        self._has_forms = bool(offered and offered.elicitation and offered.elicitation.form)
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": {"name": "stockade", "version": version("stockade")},
            "authMethods": [],
            "agentCapabilities": {
                "loadSession": True,
                "promptCapabilities": {"image": True, "embeddedContext": True},
                "sessionCapabilities": {"list": {}, "close": {}},
            },
        }

    async def _new(self, request: schema.NewSessionRequest) -> Record:
        # The session comes before its workbench, because an editor takes questions only within a session.
        store = SessionStore(self._host.database, self._folder(request.cwd))
        thread = self._add(request, store.create().id, new=True)
        return {"sessionId": thread.id} | await self._open(thread, request)

    async def _load(self, request: schema.LoadSessionRequest) -> Record:
        store = SessionStore(self._host.database, self._folder(request.cwd))
        store.info(request.session_id)
        if earlier := self._threads.pop(request.session_id, None):
            await earlier.close(keep=True)
        session = store.open(request.session_id)
        thread = self._add(request, session.id, new=False)
        thread.updates.release()
        thread.updates.replay(session.branch)
        return await self._open(thread, request)

    def _add(
        self, request: schema.NewSessionRequest | schema.LoadSessionRequest, session_id: str, new: bool
    ) -> Thread:
        options = replace(self._options, workspace=self._folder(request.cwd), session=session_id)
        thread = Thread(self._host, options, new, self._wire, self._connection, self._has_forms, self._tasks)
        self._threads[session_id] = thread
        return thread

    async def _open(
        self, thread: Thread, request: schema.NewSessionRequest | schema.LoadSessionRequest
    ) -> Record:
        if names := ", ".join(one_line(server.name, 60) for server in request.mcp_servers):
            thread.updates.notice(_MCP_NOT_LOADED.format(names=names))
        if request.additional_directories:
            thread.updates.notice("The agent reaches only the first folder. Add others to sandbox.read.")
        try:
            await thread.open()
        except StockadeError:
            await self._threads.pop(thread.id).close()
            raise
        return {"modes": thread.modes(), "configOptions": await thread.config_options()}

    async def _list(self, request: schema.ListSessionsRequest) -> Record:
        folder = self._folder(request.cwd) if request.cwd else self._options.workspace
        store = SessionStore(self._host.database, folder)
        shown = [each for each in store.all() if each.opening and not (each.subagent or each.archived)]
        return {
            "sessions": [
                {
                    "sessionId": each.id,
                    "cwd": request.cwd or str(folder),
                    "title": each.name or each.opening,
                    "updatedAt": moment(each.updated),
                }
                for each in shown
            ]
        }

    async def _close(self, request: schema.CloseSessionRequest) -> Record:
        await self._threads.pop(self._thread(request.session_id).id).close()
        return {}

    async def _prompt(self, request: schema.PromptRequest) -> Record:
        return {"stopReason": await self._thread(request.session_id).prompt(request.prompt)}

    async def _cancel(self, request: schema.CancelNotification) -> Record:
        self._thread(request.session_id).cancel()
        return {}

    async def _set_mode(self, request: schema.SetSessionModeRequest) -> Record:
        await self._thread(request.session_id).choose("mode", request.mode_id)
        return {}

    async def _set_option(self, request: schema.SetSessionConfigOptionSelectRequest) -> Record:
        thread = self._thread(request.session_id)
        await thread.choose(request.config_id, request.value)
        return {"configOptions": await thread.config_options()}

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise UsageError(f"Session {one_line(session_id, 40)} is not open. Load it, or start a new one.")
        return self._threads[session_id]

    def _folder(self, cwd: str) -> Path:
        if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
            raise UsageError(f"cwd must be the absolute path of a folder, which {one_line(cwd)} is not.")
        return self._host.writable.resolve(Path(cwd))
