"""Follows a tool call that the server has made into a task. To the host it stays one call."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator

from stockade_mcp.peer import Json, Peer, RpcError

_SHORTEST_SECONDS, _USUAL_SECONDS, _LONGEST_SECONDS = 0.05, 1.0, 30.0


async def poll(
    peer: Peer, task: Json, progress: Callable[[Json], None], answers: Callable[[Json], Awaitable[Json]]
) -> Json:
    """The tasks extension of 2026-07-28, in which the task's state holds its questions and its result."""
    named, answered, report = _name_of(task), set[str](), _Reporter(progress)
    with _cancelled_with_us(peer, named):
        while True:
            task = await peer.request("tasks/get", named)
            report(task)
            match task.get("status"):
                case "completed" if isinstance(task.get("result"), dict):
                    result: Json = task["result"]
                    return result
                case "input_required":
                    # A question may still be listed for a while after it was answered.
                    requests = task.get("inputRequests") or {}
                    if fresh := {key: each for key, each in requests.items() if key not in answered}:
                        answered.update(fresh)
                        await peer.request("tasks/update", named | {"inputResponses": await answers(fresh)})
                        continue
                case "working":
                    pass
                case status:
                    error = task["error"] if isinstance(task.get("error"), dict) else {}
                    reason = error.get("message") or task.get("statusMessage") or "It gave no reason."
                    raise RpcError(f"The MCP server's task ended as {status}. {reason}")
            await asyncio.sleep(_pause(task.get("pollIntervalMs")))


async def await_result(peer: Peer, task: Json, progress: Callable[[Json], None]) -> Json:
    """The tasks of 2025-11-25, in which one request waits for the result and carries any questions."""
    named, report = _name_of(task), _Reporter(progress)

    async def follow(state: Json) -> None:
        with contextlib.suppress(RpcError):
            while True:
                report(state)
                await asyncio.sleep(_pause(state.get("pollInterval")))
                state = await peer.request("tasks/get", named)

    following = peer.spawn(follow(task))
    try:
        with _cancelled_with_us(peer, named):
            return await peer.request("tasks/result", named)
    finally:
        following.cancel()


class _Reporter:
    """Shows each new status message as progress."""

    def __init__(self, progress: Callable[[Json], None]) -> None:
        self._progress, self._last = progress, ""

    def __call__(self, task: Json) -> None:
        if (message := str(task.get("statusMessage") or "")) not in ("", self._last):
            self._last = message
            self._progress({"message": message})


def _name_of(task: object) -> Json:
    if not isinstance(task, dict) or not isinstance(task.get("taskId"), str):
        raise RpcError("The MCP server started a task, and gave it no id.")
    return {"taskId": task["taskId"]}


@contextlib.contextmanager
def _cancelled_with_us(peer: Peer, named: Json) -> Iterator[None]:
    """Cancels the task if we stop following it, since nobody would collect its result."""

    async def cancel() -> None:
        with contextlib.suppress(RpcError):
            await peer.request("tasks/cancel", named)

    try:
        yield
    except BaseException:
        peer.spawn(cancel())
        raise


def _pause(milliseconds: object) -> float:
    if not isinstance(milliseconds, int | float):
        return _USUAL_SECONDS
    return min(max(_SHORTEST_SECONDS, milliseconds / 1000), _LONGEST_SECONDS)
