"""Joins the host to the tabs that are open: sends each its state, and serves its requests."""

import json
import logging
import sys
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import TaskGroup
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

from stockade.base.content import parse_json
from stockade.base.errors import StockadeError, UsageError
from stockade.base.events import Notice
from stockade.base.tasks import in_background
from stockade.base.text import inert
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.frontends.json_shapes import Record
from stockade.frontends.validation import validated
from stockade.frontends.web import server
from stockade.frontends.web.assets import Assets
from stockade.frontends.web.audit import AuditRequests
from stockade.frontends.web.desks import WebDesks
from stockade.frontends.web.requests import handlers, request
from stockade.frontends.web.sessions import SessionList
from stockade.frontends.web.tabs import Tab, acting
from stockade.host import Options, Workbench, open_workbench
from stockade.packages.scope import Scope

# Changes are gathered for this long.
_GATHER_SECONDS = 0.04


class _Request(BaseModel):
    model_config = ConfigDict(strict=True)

    id: int
    name: str
    fields: dict[str, Any]


async def serve(options: Options, port: int) -> int:
    paths = Paths.locate()
    with server.listen(port) as listener:
        assets = Assets(paths, Scope.of_user(paths).settings, _say)
        folder = await assets.page()
        async with in_background(anyio.create_task_group()) as tasks:
            interface = Interface(paths, assets, tasks)
            gate = server.PageServer(folder, listener.getsockname()[1], interface.talk)
            # The page comes first, because starting the extensions may raise questions.
            async with server.serving(gate, listener):
                print(gate.address, flush=True)
                _say("Open that address in a browser, and keep it to yourself. Ctrl-C stops the server.")
                await interface.run(options)
    return 0


def _say(text: str) -> None:
    print(f"stockade: {inert(text)}", file=sys.stderr, flush=True)


class Interface:
    def __init__(self, paths: Paths, assets: Assets, tasks: TaskGroup) -> None:
        """`tasks` owns the work that must not end with the connection that asked for it."""
        self._secrets, self._tasks = Secrets(paths), tasks
        self._desks = WebDesks(self._secrets, assets, tasks)
        self._sessions = SessionList(self._desks)
        self._handlers = handlers(self, self._sessions, AuditRequests(paths.audit))
        self._failure, self._again = "", anyio.Event()

    async def run(self, options: Options) -> None:
        """If the start fails while a tab is open, the server stays, so that the page can say why."""
        main = self._desks.main
        while True:
            try:
                return await self._run_project(options)
            except StockadeError as error:
                if main.started.is_set() or not self._desks.tabs:
                    raise
                self._failure, self._again = inert(self._secrets.scrub(str(error))), anyio.Event()
            _say(self._failure)
            main.changed()
            await self._again.wait()

    async def talk(self, page: WebSocket) -> None:
        tab = self._desks.connect(page.query_params.get("session", ""))
        try:
            async with anyio.create_task_group() as connection:
                connection.start_soon(self._update, page, tab)
                while text := (await page.receive()).get("text"):
                    try:
                        asked = validated(_Request, parse_json(text))
                    except (UsageError, ValueError):
                        break
                    self._tasks.start_soon(self._respond, page, tab, asked)
                connection.cancel_scope.cancel()
        finally:
            self._desks.disconnect(tab)

    @request
    async def answer(self, question: str, choice: int | None = None, text: str | None = None) -> None:
        acting.get().desk.answer(question, choice, text)

    @request
    async def start_again(self) -> None:
        self._failure = ""
        self._again.set()

    async def _run_project(self, options: Options) -> None:
        desks, main = self._desks, self._desks.main

        def attach(workbench: Workbench) -> None:
            workbench.features.tasks.display = desks

        async with (
            open_workbench(
                options, asker=main.asker, listener=main.listen, secrets=self._secrets, attach=attach
            ) as workbench,
            desks.running(),
        ):
            await main.serve(workbench)

    async def _update(self, page: WebSocket, tab: Tab) -> None:
        """A slow page misses only steps in between, and so nothing piles up for it."""
        sent: Record = {}
        items: list[Record] = []
        while True:
            change, (fresh, now) = tab.change, tab.desk.state()
            returned = bool(self._desks.returns.waiting_for(tab))
            now |= {"sessions": self._sessions.rows(), "returned": returned, "failure": self._failure}
            update = {key: value for key, value in now.items() if key not in sent or sent[key] != value}
            same = (old is new for old, new in zip(items, fresh, strict=False))
            keep = next((i for i, kept in enumerate(same) if not kept), min(len(items), len(fresh)))
            if update or keep < max(len(items), len(fresh)):
                await _send(page, {"state": update, "keep": keep, "append": fresh[keep:]})
            sent, items = now, fresh
            await anyio.sleep(_GATHER_SECONDS)
            await change.wait()

    async def _respond(self, page: WebSocket, tab: Tab, asked: _Request) -> None:
        acting.set(tab)
        (desk := tab.desk).changed()
        try:
            if handler := self._handlers.get(asked.name):
                outcome = {"result": await handler(**asked.fields)}
            else:
                outcome = {"result": await desk.perform(asked.name, asked.fields)}
        except StockadeError as error:
            outcome = {"error": inert(self._secrets.scrub(str(error)))}
        except ValidationError:
            outcome = {"error": f"The request {asked.name} has the wrong fields."}
        except Exception as error:
            logging.getLogger("stockade").debug("a request failed", exc_info=True)
            outcome = {"error": f"It failed with {type(error).__name__}, a defect in stockade."}
        desk.changed()
        if (
            not await _send(page, {"id": asked.id, **outcome})
            and "error" in outcome
            and asked.name == "enter"
        ):
            desk.listen(Notice(outcome["error"], "error"), "")


async def _send(page: WebSocket, record: Record) -> bool:
    """False if the page has gone."""
    with suppress(WebSocketDisconnect, RuntimeError):
        await page.send_text(json.dumps(record))
        return True
    return False
