"""What `stockade login` and `stockade logout` share."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from stockade.frontends.cli.commands.ext import _packages

if TYPE_CHECKING:
    from stockade.features.accounts import Accounts
    from stockade.packages.source import Source
    from stockade.policy.capabilities import Grants


def run(work: Callable[["Accounts"], Awaitable[None]]) -> int:
    from pathlib import Path

    from stockade.features.accounts import Accounts
    from stockade.frontends.line_asker import LineAsker
    from stockade.host import Options
    from stockade.host.shared import open_host

    async def main() -> None:
        async with open_host(Options(), _packages.say) as host:
            accounts = Accounts(
                paths=host.paths,
                workspace=Path.cwd(),
                secrets=host.secrets,
                settings=host.ceiling.cap(host.launcher.settings),
                ceiling=host.ceiling,
                audit=host.audit,
                connections=host.connections,
                asker=LineAsker(),
                say=_packages.say,
            )
            await work(accounts)

    return _packages.run(main)


async def server(name: str) -> tuple["Source", "Grants"]:
    """The remote MCP server of that name or source, and what it holds."""
    import os

    from stockade.base.errors import UsageError
    from stockade.base.text import did_you_mean, one_line
    from stockade.boundary.consent import grant_changes
    from stockade.boundary.consent.grant_store import GrantStore
    from stockade.features.accounts import PROVIDERS

    known = _packages.catalogue()
    if not (known.find(name) or os.path.exists(name) or ":" in name):
        hint = did_you_mean(name, [*PROVIDERS, *map(known.name_of, known.listed())])
        usual = f" Name {', '.join(PROVIDERS)} or a remote MCP server. For a key, run `stockade secret set`."
        raise UsageError(f"{one_line(name)} has no sign-in.{hint or usual}")
    source = await known.open(name, known.fetcher(_packages.progress))
    if not source.manifest.url:
        raise UsageError(f"{source.manifest.name} is not a remote MCP server, so it has no sign-in.")
    stored, team = GrantStore(known.paths).get(source.id), grant_changes.by_source(known.ceiling.pinned)
    given = stored.allowed(source.digest)
    return source, grant_changes.holding(source, given, stored, known.ceiling.denied, team.get(source.id))
