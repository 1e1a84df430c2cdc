from typing import TYPE_CHECKING

import click

from stockade.frontends.cli.commands import _accounts

if TYPE_CHECKING:
    from stockade.features.accounts import Accounts


@click.command("login")
@click.argument("name")
@click.option("--scope", "scopes", metavar="SCOPE", multiple=True, help="Ask an MCP server for this too.")
@click.option("--client-id", default="", metavar="ID", help="A client that you registered with the server.")
@click.option("--client-secret", is_flag=True, help="Ask for that client's secret.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port of that client's redirect.")
def command(name: str, scopes: tuple[str, ...], client_id: str, client_secret: bool, port: int) -> int:
    """Sign in with your browser.

    NAME is chatgpt, openrouter, or a remote MCP server.
    """
    from stockade.base.errors import UsageError
    from stockade.features.accounts import PROVIDERS

    if name in PROVIDERS and (scopes or client_id or client_secret or port):
        raise UsageError(f"Those options are for an MCP server. {name} takes none.")
    secret = click.prompt("The client's secret", hide_input=True, err=True).strip() if client_secret else ""

    async def sign_in(accounts: "Accounts") -> None:
        if name in PROVIDERS:
            model = await accounts.sign_in_to_provider(name, accounts.settings.model or "")
            return accounts.say(f"The model is now {model}.")
        source, grants = await _accounts.server(name)
        await accounts.sign_in_to_server(
            source, grants, scopes=scopes, client_id=client_id, client_secret=secret, port=port
        )

    return _accounts.run(sign_in)
