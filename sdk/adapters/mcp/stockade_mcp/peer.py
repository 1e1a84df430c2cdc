"""JSON-RPC with the server, over any transport."""

import asyncio
import contextlib
import itertools
import json
import os
import sys
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, NoReturn, Protocol

from stockade_sdk import HostError, ToolError

Json = dict[str, Any]
MAX_MESSAGE_BYTES = 128 << 20
METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR, REJECTED = -32601, -32602, -32603, -1


class RpcError(ToolError):
    def __init__(self, message: str, code: int = INTERNAL_ERROR, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.data = code, data


class Ended(RpcError):
    """The server is gone. The code is its exit status."""


class Unauthorized(RpcError):
    """The server wants the user to sign in."""


class Transport(Protocol):
    # Called with the reason and an exit status if the server goes away.
    on_end: Callable[[str, int], None]

    async def open(self, receive: Callable[[bytes], None]) -> None: ...

    async def send(self, message: Json, answered: Callable[[], bool], headers: Mapping[str, str]) -> None:
        """Raises RpcError. For a request, it may last until the answer has come."""

    def was_read(self) -> bool:
        """Whether the server has taken all that was sent."""

    async def silence(self) -> None:
        """Returns once the server has had the time to answer a simple request."""

    def agreed(self, version: str) -> None:
        """The handshake has settled on this version of the protocol."""

    async def close(self) -> None: ...


def error_from(error: Json) -> RpcError:
    return RpcError(str(error.get("message") or error), error.get("code", INTERNAL_ERROR), error.get("data"))


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def give_up(problem: str, status: int = 1) -> NoReturn:
    """Ends the extension. The host shows the end of the log, and decides whether to start it again."""
    log(problem)
    os._exit(status)


class Peer:
    def __init__(
        self,
        transport: Transport,
        answer: Callable[[str, Json], Awaitable[Json]],
        notified: Callable[[str, Json], None],
    ) -> None:
        self._transport, self._answer, self._notified = transport, answer, notified
        # What each request says of its client, in a revision that has no handshake.
        self.envelope: Json = {}
        self._end: Ended | None = None
        self._ids = itertools.count(1)
        self._waiting: dict[object, asyncio.Future[Json]] = {}
        self._progress: dict[object, Callable[[Json], None]] = {}
        self._answering: dict[object, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def request(
        self,
        method: str,
        params: Json | None = None,
        progress: Callable[[Json], None] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        """Raises RpcError. Cancelling it tells the server."""
        if self._end:
            raise self._end
        id, params = next(self._ids), dict(params or {})
        answer = self._waiting[id] = asyncio.get_running_loop().create_future()
        if progress:
            self._progress[id] = progress
        if meta := self.envelope | ({"progressToken": id} if progress else {}):
            params["_meta"] = meta
        sending = self.spawn(self._ask({"id": id, "method": method, "params": params}, answer, headers or {}))
        try:
            response = await answer
        except asyncio.CancelledError:
            sending.cancel()
            self.spawn(self.notify("notifications/cancelled", {"requestId": id, "reason": "Cancelled."}))
            raise
        finally:
            del self._waiting[id]
            self._progress.pop(id, None)
        if isinstance(error := response.get("error"), dict):
            raise error_from(error)
        if not isinstance(result := response.get("result"), dict):
            raise RpcError(f"The MCP server's answer to {method} has no result.")
        return result

    def abandon(self, problem: str, status: int) -> None:
        """Fails every request, now and later, because the server is gone."""
        self._end = Ended(problem, status)
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(self._end)

    async def listed(self, method: str, key: str) -> list[Json]:
        """Every page of a list. A server may announce a kind of list, and not implement it."""
        items: list[Json] = []
        params: Json = {}
        seen = set()
        while True:
            try:
                page = await self.request(method, params)
            except RpcError as error:
                if error.code != METHOD_NOT_FOUND:
                    raise
                return items
            items += [each for each in page.get(key) or () if isinstance(each, dict)]
            if not (cursor := page.get("nextCursor")) or cursor in seen:
                return items
            seen.add(cursor)
            params = {"cursor": cursor}

    async def notify(self, method: str, params: Json | None = None) -> None:
        await self._send({"method": method, **({"params": params} if params else {})})

    def receive(self, data: bytes) -> None:
        try:
            parsed = json.loads(data.decode("utf-8-sig", "replace"))
        except (ValueError, RecursionError):
            parsed = None
        for message in parsed if isinstance(parsed, list) else [parsed]:
            if not isinstance(message, dict) or "jsonrpc" not in message:
                # Servers do print banners there.
                return log(data[:2000].decode(errors="replace").rstrip())
            try:
                self._take(message)
            except (TypeError, AttributeError) as error:
                log(f"The MCP server sent a malformed message: {error}")

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log(str(error) if isinstance(error, RpcError) else "".join(traceback.format_exception(error)))

    def _take(self, message: Json) -> None:
        id, method, params = message.get("id"), message.get("method"), message.get("params") or {}
        if method is None:
            if (waiting := self._waiting.get(id)) and not waiting.done():
                waiting.set_result(message)
            elif id is None:
                log(f"The MCP server reports an error: {message.get('error')}")
        elif id is not None:
            self._answering[id] = self.spawn(self._respond(id, method, params))
        elif method == "notifications/progress":
            if progress := self._progress.get(params.get("progressToken")):
                progress(params)
        elif method == "notifications/cancelled":
            if task := self._answering.pop(params.get("requestId"), None):
                task.cancel()
        else:
            self._notified(method, params)

    async def _ask(self, message: Json, answer: asyncio.Future[Json], headers: Mapping[str, str]) -> None:
        try:
            await self._transport.send({"jsonrpc": "2.0", **message}, answer.done, headers)
        except Exception as error:
            if not answer.done():
                answer.set_exception(error)

    async def _respond(self, id: object, method: str, params: Json) -> None:
        try:
            response: Json = {"result": await self._answer(method, params)}
        except Exception as error:
            # The host's refusal names the grant, and the server passes that on in its tool's result.
            other = REJECTED if isinstance(error, HostError) else INVALID_PARAMS
            code = error.code if isinstance(error, RpcError) else other
            log(f"{method} failed: {error}")
            response = {"error": {"code": code, "message": str(error)}}
        self._answering.pop(id, None)
        with contextlib.suppress(RpcError):
            await self._send({"id": id, **response})

    async def _send(self, message: Json) -> None:
        await self._transport.send({"jsonrpc": "2.0", **message}, lambda: True, {})
