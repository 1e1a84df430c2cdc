from typing import Any

import click

from stockade.base.errors import UsageError
from stockade.frontends.cli import options


@click.group("agent")
def command() -> None:
    """Run native agents, such as Claude Code, Codex and Gemini CLI."""


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@options.extension
@options.grant
def list_(as_json: bool, **given: Any) -> int:
    """Show the agents that have an adapter, and which are installed."""
    from stockade.frontends.interrupts import Interrupts
    from stockade.frontends.native_agents import list_agents
    from stockade.host import Options

    return Interrupts().run(lambda: list_agents(Options(**given, front_end="agent"), as_json))


@command.command()
@click.argument("agent_id", metavar="ID")
@click.option("--prompt", metavar="TEXT", help="The first prompt.")
@click.option(
    "--approval",
    type=click.Choice(["ask_every_action", "ask_for_risky", "never_ask"]),
    help="The least that it must ask. By default, the most that it can.",
)
@click.option(
    "--filesystem",
    type=click.Choice(["read_only", "workspace_write", "unrestricted"]),
    default="unrestricted",
)
@click.option("--network", type=click.Choice(["denied", "allowed"]), default="allowed")
@click.option(
    "--confine/--unconfined",
    default=True,
    help="Run it in the sandbox, which enforces the last two (the default), or with all your own rights.",
)
@click.option("--resume", metavar="ID", help="Resume that session of its own.")
@click.option("--continue", "latest", is_flag=True, help="Continue its latest session in this folder.")
@click.option("--session-id", metavar="ID", help="Choose the id of its new session.")
@click.option("--from", "origin", metavar="SESSION", help="Hand it a stockade session, or `last`.")
@click.option(
    "--then", metavar="ID", multiple=True, help="At its limit, hand off to that agent, or `stockade`."
)
@click.option("--yes", is_flag=True, help="Approve the command that an extension's adapter plans.")
@options.extension
@options.grant
def run(agent_id: str, extensions: tuple[str, ...], grants: tuple[str, ...], **given: Any) -> int:
    """Run an agent in the sandbox, in the first of its modes that stays inside the policy."""
    from stockade.frontends import native_agents
    from stockade.host import Options
    from stockade.native.adapter import Start
    from stockade.native.policy import AgentRequest

    ways = {"resume": given["resume"], "continue": given["latest"], "chosen": given["session_id"]}
    chosen: list[Any] = [way for way, value in ways.items() if value] or ["new"]
    if len(chosen) > 1:
        raise UsageError("Give only one of --resume, --continue and --session-id.")
    request = AgentRequest(
        approval=given["approval"] or "never_ask",
        strictest=not given["approval"],
        filesystem=given["filesystem"],
        network=given["network"],
        confined=given["confine"],
    )
    start, origin = (
        Start(given["prompt"], chosen[0], given["resume"] or given["session_id"] or ""),
        given["origin"],
    )
    return native_agents.run(
        Options(
            extensions=extensions,
            grants=grants,
            session=None if origin == "last" else origin,
            continue_last=origin == "last",
            front_end="agent",
        ),
        native_agents.AgentChain([agent_id, *given["then"]], request, start, bool(origin), given["yes"]),
    )
