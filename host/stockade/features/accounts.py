"""Takes the user through a sign-in, by questions that any front end can ask."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from stockade.base.errors import Refused, StockadeError
from stockade.base.lazy import lazy_module
from stockade.base.questions import Asker, Choice, Question
from stockade.base.settings import Settings
from stockade.base.text import one_line
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.oauth.remote_server import RemoteServer, key_for
from stockade.boundary.oauth.tokens import CHATGPT, SignIns
from stockade.boundary.secrets import Secrets
from stockade.config.load import save_setting
from stockade.config.paths import Paths
from stockade.features import desktop
from stockade.models import Connections
from stockade.models.routes import find_route, with_settings
from stockade.packages.source import Source
from stockade.policy.capabilities import Grants
from stockade.policy.ceiling import Ceiling
from stockade.policy.model_providers import WELL_KNOWN, find_key
from stockade.policy.network import reaches

if TYPE_CHECKING:
    from stockade.boundary.oauth import chatgpt, http, mcp, openrouter
    from stockade.boundary.oauth.redirect import Redirect
else:
    chatgpt, http, mcp, openrouter = (
        lazy_module(f"stockade.boundary.oauth.{name}") for name in ("chatgpt", "http", "mcp", "openrouter")
    )

# The model providers that have a sign-in, each with the words for it.
PROVIDERS = {CHATGPT: "Continue with ChatGPT", "openrouter": "Sign in with OpenRouter"}
_WAIT_MINUTES = 10
_PLAN = "Requests now count against your ChatGPT plan. https://chatgpt.com/settings/usage sets a limit."


@dataclass(frozen=True, kw_only=True)
class Accounts:
    """Signs in and out. `say` tells the user how it goes, and which address to open."""

    paths: Paths
    workspace: Path
    secrets: Secrets
    settings: Settings
    ceiling: Ceiling
    audit: AuditLog
    connections: Connections
    asker: Asker
    say: Callable[[str], None]

    @property
    def sign_ins(self) -> SignIns:
        return SignIns(self.paths, self.secrets)

    async def sign_in_to_provider(self, name: str, current_model: str) -> str:
        """Saves a model of that provider as the user's, unless `current_model` is one, and returns it."""
        api = with_settings(find_route(f"{name}/any"), self.settings).base
        self.ceiling.check_endpoint(api)
        with self._audited(name):
            models = await (self._chatgpt(api) if name == CHATGPT else self._openrouter(api))
        if current_model.startswith(f"{name}/"):
            return current_model
        allowed = (model for each in models if not self.ceiling.forbids_model(model := f"{name}/{each}"))
        if not (chosen := next(allowed, "")):
            raise Refused(f"You are signed in. {self.ceiling.forbids_model(f'{name}/{models[0]}')}")
        await anyio.to_thread.run_sync(save_setting, self.paths, "model", chosen)
        return chosen

    async def sign_in_to_server(
        self,
        source: Source,
        grants: Grants,
        *,
        scopes: Sequence[str] = (),
        client_id: str = "",
        client_secret: str = "",
        port: int = 0,
    ) -> None:
        """`grants` are what the extension holds. The rest adds to its manifest's `oauth`."""
        server, own = self._server(source, grants), source.manifest.oauth
        if not reaches(grants, to := server.destination):
            fix = f"Run `stockade ext grant {source.handle} net:{to}` first."
            raise Refused(f"{server.name} may not reach its server yet. {fix}")

        async def confirm(host: str, scope: str) -> None:
            lines = [
                f"You sign in at: {host}",
                f"The token goes only to: {to}",
                f"It allows: {scope or 'the default'}",
            ]
            if not self.asker.interactive:
                return self.say("\n".join(one_line(line, 2000) for line in lines))
            question = Question(
                kind="grant",
                title=f"Sign in to the MCP server {server.name}?",
                subject="\n".join(one_line(line, 2000) for line in lines),
                notes=(f"Warning: {to} can then act as you there. The extension never sees the token.",),
                choices=(Choice("yes", "Sign in with my browser"), Choice("no", "No")),
            )
            if not (answer := await self.asker.ask(question)) or answer.choice != "yes":
                raise Refused("You did not sign in.")

        wishes = mcp.Wishes(client_id or own.client_id, client_secret, port or own.port, own.scopes, scopes)
        with self._audited(server.name):
            await mcp.sign_in(server, wishes, confirm, self._visit)
        self.say(f"You are signed in to {server.name}.")

    async def is_signed_in(self, source: Source | None) -> bool:
        """None stands for ChatGPT, here and below."""
        sign_in = await self.sign_ins.get(key_for(source.id) if source else CHATGPT)
        return bool(sign_in and sign_in.access_token)

    async def sign_out(self, source: Source | None, grants: Grants) -> None:
        server = self._server(source, grants) if source else None
        key, name = (server.key, server.name) if server else (CHATGPT, "ChatGPT")
        problem = await self.sign_ins.sign_out(key, server.open_http if server else self._open_http)
        self.audit.record("sign-in", "remove", actor="user", subject=name, approver="user")
        untold = f" It was not told, so end the access in its settings too. {problem}"
        self.say(f"You are signed out of {name}.{untold * bool(problem)}")

    async def _chatgpt(self, api: str) -> list[str]:
        old, another = await self.sign_ins.get(CHATGPT), False
        if old and old.client_id and self.asker.interactive:
            same = Choice("same", one_line(old.details.get("email") or "The one from last time"))
            question = Question(
                kind="select", title="Which account?", choices=(same, Choice("another", "Another"))
            )
            if not (answer := await self.asker.ask(question)):
                raise Refused("You did not sign in.")
            another = answer.choice == "another"
        async with self._open_http() as requests:
            signed_in = await chatgpt.sign_in(self.sign_ins, requests, self._visit, api, another=another)
        self.say(f"You are signed in as {one_line(signed_in.details['email'] or 'a ChatGPT user')}. {_PLAN}")
        return list(signed_in.details["models"])

    async def _openrouter(self, api: str) -> list[str]:
        async with self._open_http() as requests:
            key = await openrouter.sign_in(requests, self._visit, api)
        (variable,), model = WELL_KNOWN["openrouter"]
        find_key([variable], lambda _: key)  # It refuses what cannot be a key.
        await anyio.to_thread.run_sync(self.secrets.set, variable, key)
        shadowed = " That is also set in the environment, which wins." * bool(
            self.secrets.environ.get(variable)
        )
        self.say(f"OpenRouter made a key, which is stored as {variable}.{shadowed}")
        return [model]

    async def _visit(self, url: str, redirect: "Redirect") -> None:
        """Waits for the browser to come back, or for the user to paste where it ended up."""

        async def take_pasted() -> None:
            title, note = (
                "Waiting for your browser",
                "If it is on another machine, paste the address that it ends at.",
            )
            while answer := await self.asker.ask(Question(kind="input", title=title, notes=(note,))):
                if redirect.take(answer.text):
                    return
                note = f"That is not the address that this sign-in ends at. It starts with {redirect.uri}"
            waiting.cancel_scope.cancel()

        self.say(f"To sign in, open this address, unless your browser already has:\n{url}")
        with suppress(StockadeError):
            desktop.check_url(url)
            await desktop.open_(url, self.workspace)
        with anyio.move_on_after(_WAIT_MINUTES * 60) as deadline:
            async with anyio.create_task_group() as waiting:
                if self.asker.interactive:
                    waiting.start_soon(take_pasted)
                await redirect.arrived.wait()
                waiting.cancel_scope.cancel()
        if not redirect.arrived.is_set():
            late = f" within {_WAIT_MINUTES} minutes" * deadline.cancelled_caught
            raise Refused(f"You did not sign in{late}.")

    def _server(self, source: Source, grants: Grants) -> RemoteServer:
        assert source.manifest.url
        return RemoteServer(
            name=source.manifest.name,
            source_id=source.id,
            url=source.manifest.url,
            grants=lambda: grants,
            sign_ins=self.sign_ins,
            secrets=self.secrets,
            settings=self.settings,
            ceiling=self.ceiling,
            audit=self.audit,
        )

    @asynccontextmanager
    async def _open_http(self) -> AsyncIterator["http.Http"]:
        yield http.Http(self.connections.to)

    @contextmanager
    def _audited(self, name: str) -> Iterator[None]:
        try:
            yield
        except StockadeError as error:
            self.audit.record("sign-in", "deny", actor="user", subject=name, rule=str(error))
            raise
        self.audit.record("sign-in", "allow", actor="user", subject=name, approver="user")
