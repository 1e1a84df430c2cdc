"""`/login` and `/logout`: what a running workbench can sign in to, and what changes when it has."""

from collections.abc import Sequence

from stockade.agent.agent import Agent
from stockade.agent.environment import Command, Environment, Feature
from stockade.base.errors import UsageError
from stockade.base.questions import Choice, Question
from stockade.base.text import did_you_mean, one_line
from stockade.boundary.oauth.tokens import CHATGPT
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded
from stockade.features.accounts import PROVIDERS, Accounts
from stockade.policy.capabilities import Grants
from stockade_protocol import pb


class Login(Feature):
    """A front end may draw `choices` itself, and pass the id of the chosen one to `sign_in`."""

    def __init__(self, env: Environment, extensions: Loaded, accounts: Accounts) -> None:
        self._env, self._extensions, self.accounts = env, extensions, accounts

    def built_in(self) -> list[Command]:
        return [
            Command(pb.CommandSpec(name="login", description="Sign in to a provider or server"), self._login),
            Command(pb.CommandSpec(name="logout", description="Sign out of one"), self._logout),
        ]

    def choices(self) -> list[Choice]:
        """The providers that have a sign-in, and then the remote MCP servers."""
        servers = (Choice(name, f"Sign in to the MCP server {name}") for name in self._servers())
        return [*(Choice(name, words) for name, words in PROVIDERS.items()), *servers]

    async def signed_in(self) -> list[Choice]:
        """What `sign_out` can end. OpenRouter's sign-in leaves only a stored key."""
        sources = {CHATGPT: None, **{name: each.source for name, each in self._servers().items()}}
        names = [name for name, source in sources.items() if await self.accounts.is_signed_in(source)]
        return [Choice(name, f"Your sign-in to {name}") for name in names]

    async def sign_in(self, agent: Agent, name: str) -> None:
        if name in PROVIDERS:
            model = await self.accounts.sign_in_to_provider(name, agent.selection.model)
            self._env.default_model = model
            await agent.select(pb.Selection(model=model))
            return self.accounts.say(f"The model is now {model}. /model changes it.")
        server = self._server(name)
        await self.accounts.sign_in_to_server(server.source, server.grants)
        if server.state != "disabled":
            # Only a new process gets the token's placeholder.
            server.restart()
            await server.restarted()
        if server.error:
            raise server.error

    async def sign_out(self, name: str) -> None:
        if name == CHATGPT:
            return await self.accounts.sign_out(None, Grants())
        server = self._server(name)
        await self.accounts.sign_out(server.source, server.grants)

    async def _login(self, agent: Agent, name: str) -> None:
        if name := name.strip() or await self._choose("Sign in to what?", self.choices()):
            await self.sign_in(agent, name)

    async def _logout(self, agent: Agent, name: str) -> None:
        if not (choices := await self.signed_in()):
            raise UsageError("You are not signed in to anything.")
        if name := name.strip() or await self._choose("Sign out of what?", choices):
            await self.sign_out(name)

    async def _choose(self, title: str, choices: Sequence[Choice]) -> str:
        if not self._env.asker.interactive:
            raise UsageError(f"Name one of: {', '.join(each.id for each in choices)}.")
        answer = await self._env.asker.ask(Question(kind="select", title=title, choices=tuple(choices)))
        return answer.choice if answer else ""

    def _servers(self) -> dict[str, Extension]:
        # An extension cannot take a provider's place in the list.
        remote = (each for each in self._extensions.all if each.source.manifest.url)
        return {each.name: each for each in remote if each.name not in PROVIDERS}

    def _server(self, name: str) -> Extension:
        if name not in (servers := self._servers()):
            known = [*PROVIDERS, *servers]
            hint = did_you_mean(name, known) or f" These have one: {', '.join(known)}."
            raise UsageError(f"{one_line(name)} has no sign-in here.{hint}")
        return servers[name]
