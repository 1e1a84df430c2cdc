"""One of the editor's sessions. Each has a workbench of its own, since each may have its own workspace."""

import logging
from collections.abc import Sequence
from typing import Any

import anyio
from acp import schema
from acp.connection import Connection
from anyio.abc import TaskGroup

from stockade.agent import usage
from stockade.base.errors import StockadeError, UsageError, leaves
from stockade.base.events import Event, RunResult
from stockade.base.text import one_line
from stockade.frontends.acp import pickers
from stockade.frontends.acp.asker import EditorAsker
from stockade.frontends.acp.updates import DEFAULT_MODE, Updates
from stockade.frontends.json_shapes import image_from
from stockade.frontends.stdio import Record, Wire
from stockade.host import Options, Workbench
from stockade.host.opening import open_workbench_on
from stockade.host.shared import Host
from stockade.sessions.store import SessionStore
from stockade_protocol import pb

_STOP_REASONS = {pb.STOP_REASON_LENGTH: "max_tokens", pb.STOP_REASON_ABORTED: "cancelled"}


class Thread:
    def __init__(
        self,
        host: Host,
        options: Options,
        new: bool,
        wire: Wire,
        editor: Connection,
        has_forms: bool,
        tasks: TaskGroup,
    ) -> None:
        assert options.session
        self.id = options.session
        self.updates = Updates(wire, self.id, options.workspace)
        self._host, self._options, self._new, self._tasks = host, options, new, tasks
        self._asker = EditorAsker(editor, self.updates, has_forms, self._announce_change)
        self._workbench: Workbench | None = None
        self._alive = self._closing = False
        self._error: StockadeError | None = None
        self._changed = anyio.Event()
        self._opening = anyio.CancelScope()
        self._turn: anyio.CancelScope | None = None
        self._result: RunResult | None = None
        self._picked: pb.Selection | None = None  # what the editor's pickers show

    async def open(self) -> None:
        """Waits until the workbench is ready, or has a question that must wait for the first prompt."""
        if not self._alive and not self._closing:
            self._alive, self._error, self._opening = True, None, anyio.CancelScope()
            self._tasks.start_soon(self._live)
        while self._alive and not self._workbench and not self._asker.holding:
            await self._changed.wait()
        if not self._alive:
            raise self._error or StockadeError("The session was closed.")

    async def close(self, keep: bool = False) -> None:
        self._closing = True
        self.cancel()
        if not self._workbench:
            self._opening.cancel()
        self._announce_change()
        while self._alive:
            await self._changed.wait()
        if not keep:
            SessionStore(self._host.database, self._options.workspace).forget_if_unused(self.id)

    def modes(self) -> Record:
        known = self._workbench.env.modes() if self._workbench else {}
        listed = [
            {"id": name, "name": one_line(mode.label or name), "description": one_line(mode.description)}
            for name, mode in known.items()
        ]
        return {
            "currentModeId": (self._workbench and self._workbench.agent.selection.mode) or DEFAULT_MODE,
            "availableModes": [{"id": DEFAULT_MODE, "name": "Default"}, *listed],
        }

    async def config_options(self) -> list[Record]:
        """Empty while a question holds up the workbench. An update then follows the first prompt."""
        self._picked = self._workbench.agent.selection if self._workbench else None
        return await pickers.config_options(self._workbench) if self._workbench else []

    async def choose(self, picker: str, value: str) -> None:
        await pickers.choose(await self._ready(), picker, value)

    async def prompt(self, blocks: Sequence[Any]) -> str:
        """Gives the reason that it stopped."""
        if self._turn:
            raise UsageError("This session is working on a prompt. Wait for it, or cancel it.")
        text, images, attached = _read(blocks)
        self._turn, self._result = anyio.CancelScope(), None
        try:
            with self._turn as turn:
                workbench = await self._ready()
                await workbench.enter(text, images, attached=attached)
                await workbench.agent.wait_idle(settled=True)
                await self._report_usage(workbench)
            if self._workbench:
                await self._workbench.agent.wait_idle()
                self.updates.refresh(self._workbench)
                if self._picked != self._workbench.agent.selection:
                    self.updates.send("config_option_update", configOptions=await self.config_options())
        except anyio.get_cancelled_exc_class():
            self.cancel()
            raise
        finally:
            self._turn = None
        return "cancelled" if turn.cancel_called else self._stop_reason()

    def cancel(self) -> None:
        if self._turn:
            self._turn.cancel()
        if self._workbench:
            self._workbench.interrupt()

    def _stop_reason(self) -> str:
        if self._result and self._result.error:
            raise self._result.error
        return _STOP_REASONS.get(self._result.stop_reason, "end_turn") if self._result else "end_turn"

    async def _ready(self) -> Workbench:
        """A workbench that could not open is tried again, so that the user can change an answer."""
        self._asker.release()
        await self.open()
        assert self._workbench
        return self._workbench

    async def _live(self) -> None:
        try:
            with self._opening:
                async with open_workbench_on(self._host, self._options, self._asker, self._draw) as workbench:
                    if self._new:
                        await workbench.features.sessions.announce(workbench.agent.session)
                    self._workbench = workbench
                    self.updates.refresh(workbench)
                    self._announce_change()
                    while not self._closing:
                        await self._changed.wait()
        except Exception as failure:
            # It costs this session, not the editor's others.
            error = leaves(failure)[0]
            logging.getLogger("stockade").debug("a session's workbench failed", exc_info=failure)
            self._error = error if isinstance(error, StockadeError) else StockadeError(repr(error))
        finally:
            self._workbench, self._alive = None, False
            self._announce_change()

    def _draw(self, event: Event, session_id: str) -> None:
        own = session_id == (self._workbench.agent.session.id if self._workbench else self.id)
        if own and isinstance(event, RunResult):
            self._result = event
        self.updates.draw(event, own)
        if self._workbench and isinstance(event, pb.ToolExecutionEndEvent | RunResult):
            self.updates.refresh(self._workbench)

    async def _report_usage(self, workbench: Workbench) -> None:
        if self._result and (limit := await usage.context_limit(workbench.agent)):
            session = workbench.agent.session
            spent = usage.spent(session)
            cost = {"cost": {"amount": spent.cost, "currency": "USD"}} if spent.HasField("cost") else {}
            self.updates.send("usage_update", used=usage.context_tokens(session), size=limit, **cost)

    def _announce_change(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()


def _read(blocks: Sequence[Any]) -> tuple[str, list[pb.Image], str]:
    """What was typed, the images, and the embedded context, which is never read as a command."""
    typed, images, attached = "", [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                typed += block.text if typed[-1:] in ("", ")", " ", "\n") else f"\n{block.text}"
            case schema.ImageContentBlock():
                images.append(image_from(block.data))
            case schema.ResourceContentBlock():
                typed += f"[@{block.name}]({block.uri})"
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as file):
                attached.append(f'<context uri="{file.uri}">\n{file.text}\n</context>')
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
                images.append(image_from(blob.blob))
            case _:
                raise UsageError("A prompt can hold text, images and files, but no audio.")
    return typed, images, "\n\n".join(attached)
