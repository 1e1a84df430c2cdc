"""Runs the host inside another Python program. `stockade` exports what is public here."""

import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from stockade.agent.prompts import Prompt
from stockade.base.content import text_of, to_json
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.questions import Answer, Question
from stockade.base.settings import Autonomy, RunnerName
from stockade.boundary.calls.tool_call import ToolCall
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_events import JsonEvents
from stockade.host import Options, Workbench, open_workbench
from stockade_protocol import pb


@dataclass(frozen=True, kw_only=True)
class Reply:
    """How a prompt ended."""

    text: str
    stop_reason: str  # stop, length or aborted
    input_tokens: int
    output_tokens: int
    cost: float | None  # US dollars, if the price is known


class Agent:
    """The agent of one workspace, with its extensions running. `open_agent` makes it."""

    def __init__(self, workbench: Workbench) -> None:
        self._opened: Workbench | None = workbench

    @property
    def session_id(self) -> str:
        """Pass it to `open_agent` as `session` to carry on later."""
        return self._workbench.agent.session.id

    async def prompt(self, text: str, images: Sequence[bytes] = ()) -> Reply:
        """Runs a prompt when its turn comes. It is never a command. Cancelling this stops the run."""
        if not text.strip() and not images:
            raise UsageError("The prompt is empty.")
        result = await self._workbench.agent.run(text, [shapes.image_from(each) for each in images])
        if result.error:
            raise result.error
        return Reply(
            text=result.text,
            stop_reason=shapes.STOP_REASONS.get(result.stop_reason, "stop"),
            input_tokens=result.usage.input_tokens,
            output_tokens=result.usage.output_tokens,
            cost=result.usage.cost if result.usage.HasField("cost") else None,
        )

    async def steer(self, text: str) -> None:
        """Adds a message before the next model call. With no run under way, it starts one."""
        agent = self._workbench.agent
        if message := await agent.compose(text, delivery=pb.DELIVERY_STEER):
            agent.submit(Prompt(message, pb.DELIVERY_STEER))

    def interrupt(self) -> None:
        """Stops the run and any command, and drops the prompts that wait."""
        self._workbench.interrupt()

    async def command(self, line: str) -> None:
        """Runs a slash command as the user, and waits for the work that it starts."""
        if not line.startswith("/"):
            raise UsageError('A command starts with a slash, as in "/mode plan".')
        entered = await self._workbench.enter(line)
        if isinstance(entered, Prompt) and (error := (await self._workbench.agent.result_of(entered)).error):
            raise error
        await self._workbench.agent.wait_idle(settled=True)

    async def call(self, tool: str, arguments: Mapping[str, Any] | None = None) -> str:
        """Runs one tool with no model, under the same guards and approval, and gives its text."""
        agent, given = self._workbench.agent, to_json(dict(arguments or {})).text
        call = pb.ToolCall(id=f"call-{secrets.token_hex(6)}", name=tool, arguments=given)
        ended = await ToolCall(agent, call, agent.reachable_tools(), caller="user").run()
        text = text_of(ended.result.content)
        if ended.result.is_error:
            raise (Refused if ended.refused else StockadeError)(text)
        return text

    async def task(self, name: str) -> "TaskAgent":
        """Starts a task in a worktree of its own, or opens again one that was kept."""
        workbench = await self._workbench.features.tasks.enter(name, like=self._workbench.agent)
        assert isinstance(workbench, Workbench)
        return TaskAgent(workbench, name)

    def tasks(self) -> dict[str, str]:
        """The name and state of each of the project's tasks."""
        return {each.name: each.state for each in self._workbench.features.tasks.all()}

    @property
    def _workbench(self) -> Workbench:
        if not self._opened:
            raise UsageError("This agent is closed. Use it inside the `async with` block that opened it.")
        return self._opened


class TaskAgent(Agent):
    """The agent of one task. It works beside the project's agent, until it is merged, kept or discarded."""

    def __init__(self, workbench: Workbench, name: str) -> None:
        super().__init__(workbench)
        self.name, self.folder = name, workbench.env.workspace.root

    async def diff(self) -> str:
        """What a merge would bring in, with the work that is not committed."""
        return (await self._workbench.features.tasks.finishing.review(self.name)).diff

    async def merge(self) -> None:
        """Merges into the project's branch. After an error the project is as it was, and the task is open."""
        await self._workbench.features.tasks.finishing.merge(self.name)

    async def keep(self) -> None:
        await self._workbench.features.tasks.finishing.keep(self.name)

    async def discard(self) -> None:
        await self._workbench.features.tasks.finishing.discard(self.name)

    @property
    def _workbench(self) -> Workbench:
        workbench = super()._workbench
        if not workbench.features.tasks.holding(workbench.agent):
            raise UsageError(f"The task {self.name} is closed. If it was kept, `agent.task` opens it again.")
        return workbench


@dataclass
class _Asking:
    function: Callable[[Question], Awaitable[Answer | None]]
    interactive = True

    async def ask(self, question: Question) -> Answer | None:
        try:
            return await self.function(question)
        except Exception:
            logging.getLogger("stockade").exception("ask failed, so the question was dismissed")
            return None


@asynccontextmanager
async def open_agent(
    workspace: str | os.PathLike[str] = ".",
    *,
    model: str | None = None,
    extensions: Sequence[str | os.PathLike[str]] = (),
    grants: Sequence[str] = (),
    allow: Sequence[str] = (),
    autonomy: Autonomy | None = None,
    runner: RunnerName | None = None,
    session: str | None = None,
    trust_project: bool | None = None,
    accept_unprotected_workspace: bool = False,
    ask: Callable[[Question], Awaitable[Answer | None]] | None = None,
    on_event: Callable[[dict[str, Any]], object] | None = None,
) -> AsyncIterator[Agent]:
    """Starts the host and its extensions, and ends them all when the block is left.

    The options are those of the command line. `ask` answers questions; without it, what would ask is
    refused. `on_event` gets the records of `--mode json`, and must not block.
    """
    for name, items in (("extensions", extensions), ("grants", grants), ("allow", allow)):
        if isinstance(items, str | os.PathLike):
            raise UsageError(f"{name} takes a list, as in {name}=[{str(items)!r}].")
    for name, word, kind in (("autonomy", autonomy, Autonomy), ("runner", runner, RunnerName)):
        if word not in (None, *get_args(kind)):
            raise UsageError(f"{name} must be one of: {', '.join(get_args(kind))}.")
    if not Path(workspace).is_dir():
        raise UsageError(f"The workspace {workspace} is not a folder.")
    options = Options(
        workspace=Path(workspace).resolve(),
        model=model,
        extensions=[os.fspath(each) for each in extensions],
        grants=grants,
        allow=allow,
        autonomy=autonomy,
        runner=runner,
        session=session,
        trust_project=trust_project,
        accept_unprotected_workspace=accept_unprotected_workspace,
    )

    def tell(record: dict[str, Any]) -> None:
        assert on_event
        try:
            on_event(record)
        except Exception:
            logging.getLogger("stockade").exception("on_event failed")

    events = JsonEvents(tell) if on_event else None
    async with open_workbench(
        options, asker=_Asking(ask) if ask else None, listener=events, preload=False
    ) as workbench:
        if events:
            events.attach(workbench)
        agent = Agent(workbench)
        try:
            yield agent
        finally:
            agent._opened = None
