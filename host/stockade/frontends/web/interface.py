"""Joins the host to the pages that are open. The state is all here, so a page can come and go."""

import json
import logging
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import TaskGroup
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

from stockade.agent import usage
from stockade.base.content import parse_json
from stockade.base.errors import StockadeError, UsageError
from stockade.base.events import Event, Notice, PromptReturned, RunResult
from stockade.base.text import inert, one_line
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.frontends.transcript import Transcript
from stockade.frontends.validation import validated
from stockade.frontends.web import server, state
from stockade.frontends.web.asker import WebAsker
from stockade.frontends.web.assets import Assets
from stockade.frontends.web.components import WebComponents
from stockade.frontends.web.inspection import Inspection
from stockade.frontends.web.items import PageItems
from stockade.frontends.web.requests import Handler, Requests, handlers
from stockade.host import Options, Workbench, open_workbench
from stockade.packages.scope import Scope
from stockade_protocol import pb

# Changes are gathered for this long. Some, such as a new grant, come with no event, and are looked for.
_GATHER_SECONDS, _LOOK_SECONDS = 0.04, 2
_STREAMED = (pb.MessageUpdateEvent, pb.ToolExecutionUpdateEvent)


class _Request(BaseModel):
    model_config = ConfigDict(strict=True)

    id: int
    name: str
    fields: dict[str, Any]


class _Answer(BaseModel):
    model_config = ConfigDict(strict=True)

    question: str
    choice: int | None = None
    text: str | None = None


@dataclass
class _Running:
    workbench: Workbench
    requests: Requests
    components: WebComponents
    handlers: dict[str, Handler]
    tasks: TaskGroup


async def serve(options: Options, port: int) -> int:
    paths = Paths.locate()
    with server.listen(port) as listener:
        assets = await Assets.open(paths, Scope.of_user(paths).settings, _say)
        interface = Interface(Secrets(paths))
        gate = server.PageServer(await assets.page(), listener.getsockname()[1], interface.talk)
        # The page comes first, because starting the extensions may raise questions.
        async with server.serving(gate, listener):
            print(gate.address, flush=True)
            _say("Open that address in a browser, and keep it to yourself. Ctrl-C stops the server.")
            await interface.run(options, assets)
    return 0


def _say(text: str) -> None:
    print(f"stockade: {inert(text)}", file=sys.stderr, flush=True)


class Interface:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._asker = WebAsker(self._changed)
        self._transcript = Transcript()
        self._items = PageItems(self._transcript, secrets.scrub)
        self._running: _Running | None = None
        self._change = anyio.Event()
        self._sections: Record | None = None  # None once they may be stale
        self._models: list[Record] = []
        self._limit = 0

    async def run(self, options: Options, assets: Assets) -> None:
        opening = open_workbench(options, asker=self._asker, listener=self._take, secrets=self._secrets)
        async with opening as workbench, anyio.create_task_group() as tasks:
            requests, components = Requests(workbench), WebComponents(workbench, assets, self._changed)
            known = handlers(requests, Inspection(workbench), components)
            self._running = _Running(workbench, requests, components, known, tasks)
            tasks.start_soon(self._learn_models, workbench)
            self._changed()
            try:
                await workbench.features.lifetime.shutdown_requested.wait()
                await workbench.agent.wait_idle()
            finally:
                self._running = None
                tasks.cancel_scope.cancel()

    async def talk(self, page: WebSocket) -> None:
        async with anyio.create_task_group() as connection:
            connection.start_soon(self._update, page)
            while text := (await page.receive()).get("text"):
                try:
                    request = validated(_Request, parse_json(text))
                except (UsageError, ValueError):
                    break
                # What the host is doing must not end with the connection.
                owner = self._running.tasks if self._running else connection
                owner.start_soon(self._respond, page, request)
            connection.cancel_scope.cancel()

    async def _update(self, page: WebSocket) -> None:
        """A slow page misses only steps in between, and so nothing piles up for it."""
        sent: Record = {}
        items: list[Record] = []
        while True:
            change, (fresh, now) = self._change, self._state()
            update = {key: value for key, value in now.items() if key not in sent or sent[key] != value}
            same = (old is new for old, new in zip(items, fresh, strict=False))
            keep = next((i for i, kept in enumerate(same) if not kept), min(len(items), len(fresh)))
            if update or keep < max(len(items), len(fresh)):
                await _send(page, {"state": update, "keep": keep, "append": fresh[keep:]})
            sent, items = now, fresh
            await anyio.sleep(_GATHER_SECONDS)
            with anyio.move_on_after(_LOOK_SECONDS) as waited:
                await change.wait()
            if waited.cancelled_caught:
                self._sections = None

    def _state(self) -> tuple[list[Record], Record]:
        if running := self._running:
            self._transcript.sync(running.workbench.agent.session)
            if self._sections is None:
                own = state.sections(running.workbench, running.requests, self._limit)
                self._sections = own | running.components.sections()
        items, passing = self._items.current()
        asking = {"question": self._asker.first(), "models": self._models}
        return items, (self._sections or {}) | passing | asking

    async def _respond(self, page: WebSocket, request: _Request) -> None:
        self._changed()
        try:
            outcome = {"result": await self._perform(request)}
        except StockadeError as error:
            outcome = {"error": inert(self._secrets.scrub(str(error)))}
        except ValidationError:
            outcome = {"error": f"The request {request.name} has the wrong fields."}
        except Exception as error:
            logging.getLogger("stockade").debug("a request failed", exc_info=True)
            outcome = {"error": f"It failed with {type(error).__name__}, a defect in stockade."}
        self._changed()
        if (
            not await _send(page, {"id": request.id, **outcome})
            and "error" in outcome
            and request.name == "enter"
        ):
            self._take(Notice(outcome["error"], "error"), "")

    async def _perform(self, request: _Request) -> Any:
        if request.name == "answer":
            given = validated(_Answer, request.fields)
            question = self._asker.answer(given.question, given.choice, given.text)
            if self._running and question.kind == "approval" and given.choice is None:
                await self._running.requests.interrupt()
            return None
        if not self._running:
            raise StockadeError("stockade is still starting.")
        if request.name not in self._running.handlers:
            raise UsageError(f"There is no request named {one_line(request.name)}.")
        return await self._running.handlers[request.name](**request.fields)

    def _take(self, event: Event, session_id: str) -> None:
        if isinstance(event, Notice) and event.level == "debug":
            return
        own = True
        if self._running:
            workbench, tasks = self._running.workbench, self._running.tasks
            self._transcript.sync(workbench.agent.session)
            own = session_id in ("", workbench.agent.session.id)
            if own and isinstance(event, pb.ModelSelectEvent | pb.SessionStartEvent):
                tasks.start_soon(self._learn_models, workbench)
            elif own and isinstance(event, RunResult):
                tasks.start_soon(self._show_idle, workbench)
            elif isinstance(event, PromptReturned):
                self._running.requests.returned.append(event.message)
        if own or isinstance(event, Notice):
            self._transcript.take(event)
        self._changed(only_text=isinstance(event, _STREAMED))

    async def _show_idle(self, workbench: Workbench) -> None:
        await workbench.agent.wait_idle()
        self._changed()

    async def _learn_models(self, workbench: Workbench) -> None:
        with suppress(StockadeError):  # the first prompt will say what is wrong
            self._models = [shapes.model(each) for each in await workbench.models.available()]
            self._limit = await usage.context_limit(workbench.agent)
        self._changed()

    def _changed(self, only_text: bool = False) -> None:
        if not only_text:
            self._sections = None
        self._change.set()
        self._change = anyio.Event()


async def _send(page: WebSocket, record: Record) -> bool:
    """False if the page has gone."""
    with suppress(WebSocketDisconnect, RuntimeError):
        await page.send_text(json.dumps(record))
        return True
    return False
