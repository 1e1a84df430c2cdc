"""Finds out which revision of MCP a server speaks, and hides the differences from the rest of the adapter.

Up to 2025-11-25 a connection starts with a handshake, and the server sends requests of its own. Since
2026-07-28 each request says who is asking, and a server that needs something returns its questions and is
called again.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from stockade_mcp import asked, tasks
from stockade_mcp.peer import METHOD_NOT_FOUND, Ended, Json, Peer, RpcError, Transport, Unauthorized, give_up

CURRENT = "2026-07-28"
_WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # newest first
_SPOKEN = f"stockade speaks MCP {_WITH_HANDSHAKE[-1]} to {CURRENT}."
_META = "io.modelcontextprotocol/"
_UNSUPPORTED_VERSION, _URL_NEEDED = -32022, -32042
_MAX_ROUNDS = 100
_LONGEST_PAUSE_SECONDS = 60

Answerer = Callable[[str, Json], Awaitable[Json]]


class Session:
    """The connection to one server."""

    def __init__(self, version: str, answer: Answerer, notified: Callable[[str, Json], None]) -> None:
        """`version` is stockade's. `answer` takes the requests that a server sends of its own accord."""
        self._client = {"name": "stockade", "version": version}
        self._answer, self._notified = answer, notified
        self.current = False  # whether the server speaks the current revision

    async def start(self, connect: Callable[[], Transport]) -> Json:
        """Returns what the server says of itself. Raises RpcError."""
        await self._open(connect())
        try:
            server = await self._negotiate()
        except Ended:
            # Some older servers exit when their first request is not the handshake.
            if not self.transport.was_read():
                raise
            await self._open(connect())
            server = await self._shake_hands()
        self.transport.on_end = give_up
        return server

    async def call(
        self,
        method: str,
        params: Json,
        *,
        answer: Answerer,
        progress: Callable[[Json], None],
        headers: Mapping[str, str],
    ) -> Json:
        """Sees a request through to its final result, past any questions and any task that it becomes."""
        given: Json = {}
        for count in range(_MAX_ROUNDS):
            try:
                result = await self.peer.request(method, params | given, progress, headers)
            except RpcError as error:
                if error.code != _URL_NEEDED or count:
                    raise
                await _visit(error, answer)
                continue
            match result.get("resultType", "complete"):
                case "complete" if "task" in params and "task" in result:
                    return await tasks.await_result(self.peer, result["task"], progress)
                case "complete":
                    return result
                case "task":
                    return await tasks.poll(self.peer, result, progress, partial(_answers, answer))
                case "input_required":
                    given = {"requestState": result["requestState"]} if "requestState" in result else {}
                    if requests := result.get("inputRequests"):
                        given["inputResponses"] = await _answers(answer, requests)
                    else:
                        await asyncio.sleep(min(0.05 * 2**count, 2))  # The server is only busy.
                case other:
                    raise RpcError(f"The MCP server's answer is of the unknown type {other}.")
        raise RpcError(f"The MCP server still wanted more after {_MAX_ROUNDS} rounds of questions.")

    async def subscribe(self, kinds: list[str]) -> None:
        """Hears of changes to these lists, for as long as the server offers that."""
        wanted, pause = {f"{kind}ListChanged": True for kind in kinds}, 1.0
        while True:
            began = asyncio.get_running_loop().time()
            try:
                await self.peer.request("subscriptions/listen", {"notifications": wanted})
            except RpcError as error:
                if error.code == METHOD_NOT_FOUND:
                    return
            lasted = asyncio.get_running_loop().time() - began > _LONGEST_PAUSE_SECONDS
            await asyncio.sleep(pause := 1 if lasted else min(pause * 2, _LONGEST_PAUSE_SECONDS))
            # A change may have been missed while the stream was down.
            for kind in kinds:
                self._notified(f"notifications/{kind}/list_changed", {})

    async def _open(self, transport: Transport) -> None:
        self.transport, self.peer = transport, Peer(transport, self._answer, self._notified)
        transport.on_end = self.peer.abandon
        await transport.open(self.peer.receive)

    async def _negotiate(self) -> Json:
        """Asks in the current way first. An older server refuses that, or says nothing."""
        envelope = {
            f"{_META}protocolVersion": CURRENT,
            f"{_META}clientInfo": self._client,
            f"{_META}clientCapabilities": asked.CAPABILITIES | {"extensions": {f"{_META}tasks": {}}},
            f"{_META}logLevel": "info",
        }
        probe = asyncio.create_task(self._discover(envelope))
        silence = asyncio.create_task(self.transport.silence())
        either: list[asyncio.Future[object]] = [probe, silence]  # type: ignore[list-item]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        silence.cancel()
        if not (probe.done() and probe.result()):
            try:
                return await self._shake_hands()
            except RpcError:
                # A server that was only slow, and knows no handshake, has answered the probe by now.
                await asyncio.wait([probe], timeout=1)
                if not (probe.done() and probe.result()):
                    raise
        self.current, self.peer.envelope = True, envelope
        return probe.result() or {}

    async def _discover(self, envelope: Json) -> Json | None:
        """None if the server does not speak the current revision."""
        try:
            server = await self.peer.request("server/discover", {"_meta": envelope})
        except (Ended, Unauthorized):
            raise
        except RpcError:
            return None
        versions = server.get("supportedVersions")
        return server if isinstance(versions, list) and CURRENT in versions else None

    async def _shake_hands(self) -> Json:
        hello = {"protocolVersion": _WITH_HANDSHAKE[0], "capabilities": asked.CAPABILITIES}
        try:
            server = await self.peer.request("initialize", hello | {"clientInfo": self._client})
        except RpcError as error:
            if error.code == _UNSUPPORTED_VERSION:
                raise RpcError(f"{error} {_SPOKEN}") from None
            raise
        if (version := server.get("protocolVersion")) not in _WITH_HANDSHAKE:
            raise RpcError(f"The server needs MCP {version}, but {_SPOKEN}")
        self.transport.agreed(version)
        await self.peer.notify("notifications/initialized")
        return server


async def _answers(answer: Answerer, requests: Json) -> Json:
    """One at a time, since each may be a dialog."""
    try:
        return {key: await answer(each["method"], each.get("params") or {}) for key, each in requests.items()}
    except (LookupError, TypeError, AttributeError) as error:
        raise RpcError(f"The MCP server's question is malformed ({type(error).__name__}: {error}).") from None


async def _visit(error: RpcError, answer: Answerer) -> None:
    """In 2025-11-25 a server may refuse a request until the user has been to some addresses."""
    visits: Json = {}
    with contextlib.suppress(TypeError, LookupError):
        listed = enumerate(error.data["elicitations"])
        visits = {str(n): {"method": "elicitation/create", "params": each} for n, each in listed}
    if not visits or any(each["action"] != "accept" for each in (await _answers(answer, visits)).values()):
        raise error
