from typing import TYPE_CHECKING

import click

from stockade.frontends.cli.commands import _accounts

if TYPE_CHECKING:
    from stockade.features.accounts import Accounts


@click.command("logout")
@click.argument("name")
def command(name: str) -> int:
    """End a sign-in, and have its tokens revoked.

    NAME is chatgpt, or a remote MCP server.
    """
    from stockade.base.errors import UsageError
    from stockade.policy.capabilities import Grants

    if name == "openrouter":
        raise UsageError("Its sign-in made a key. Run `stockade secret remove OPENROUTER_API_KEY`.")

    async def sign_out(accounts: "Accounts") -> None:
        await accounts.sign_out(*((None, Grants()) if name == "chatgpt" else await _accounts.server(name)))

    return _accounts.run(sign_out)
