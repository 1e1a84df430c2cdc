"""The extension under test, and the ways in which a case prods it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio

from stockade.agent.agent import Agent
from stockade.base.content import text_of, to_json
from stockade.base.errors import StockadeError
from stockade.base.events import Event
from stockade.base.questions import Answer, Question
from stockade.base.text import one_line
from stockade.boundary.calls.link import Link
from stockade.boundary.calls.tool_call import CallEnding, ToolCall
from stockade.host import Workbench
from stockade_protocol import pb

# The host cannot tell when the extension has acted on a frame that takes no reply, so cases look again.
_LOOK_AGAIN_SECONDS = 0.02


def expect(got: object, wanted: object, what: str) -> None:
    if got != wanted:
        raise StockadeError(f"{what}: expected {one_line(repr(wanted))}, got {one_line(repr(got))}")


async def until(holds: Callable[[], object]) -> None:
    while not holds():
        await anyio.sleep(_LOOK_AGAIN_SECONDS)


class User:
    """Says yes to every dialog, after letting the case look round."""

    interactive = True

    def __init__(self) -> None:
        self.while_asked: Callable[[], None] = lambda: None

    async def ask(self, question: Question) -> Answer | None:
        self.while_asked()
        return Answer("yes")


class Subject:
    def __init__(self, workbench: Workbench, user: User) -> None:
        self.workbench, self.user = workbench, user
        self.extension = workbench.extensions.all[0]

    @property
    def link(self) -> Link:
        assert self.extension.link
        return self.extension.link

    def stored(self, key: str) -> str | None:
        return self.extension.storage.get("storage", key)

    async def attempt(self, tool: str, agent: Agent | None = None, /, **arguments: Any) -> CallEnding:
        agent = agent or self.workbench.agent
        call = pb.ToolCall(id=tool, name=tool, arguments=to_json(arguments).text)
        return await ToolCall(agent, call, agent.all_tools()).run()

    async def call(self, tool: str, agent: Agent | None = None, /, **arguments: Any) -> str:
        result = (await self.attempt(tool, agent, **arguments)).result
        if result.is_error:
            raise StockadeError(f"{tool}: {text_of(result.content)}")
        return text_of(result.content)

    @asynccontextmanager
    async def waiting(self, key: str) -> AsyncIterator[list[str]]:
        """Enters once `wait` has said that it is under way. Leaving cancels it, unless it has returned."""
        results: list[str] = []
        started = anyio.Event()

        def listen(event: Event, session_id: str) -> None:
            if isinstance(event, pb.ToolExecutionUpdateEvent) and event.text == "waiting\n":
                started.set()

        async def wait() -> None:
            results.append(await self.call("wait", key=key))

        with self.workbench.env.events.listening(listen):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(wait)
                await started.wait()
                yield results
                tasks.cancel_scope.cancel()
