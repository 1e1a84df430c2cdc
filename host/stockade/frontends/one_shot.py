"""`stockade -p`: one run, with no questions."""

import sys
from collections.abc import Sequence
from functools import partial

from stockade.agent import usage
from stockade.events import Event, RunResult
from stockade.features.commands import Commands, ShellResult
from stockade.frontends.activity import activity, describe_usage, notices
from stockade.frontends.interrupts import Interrupts
from stockade.frontends.json_events import encode
from stockade.host import Host, Options, open_host
from stockade.text import inert
from stockade_protocol import pb


def run(options: Options, prompt: str, images: Sequence[pb.Image], piped: str = "") -> int:
    """The prompt may be a command. What was piped is only ever text."""
    interrupts = Interrupts()
    return interrupts.run(partial(_run, options, prompt, images, piped, interrupts))


async def _run(
    options: Options, prompt: str, images: Sequence[pb.Image], piped: str, interrupts: Interrupts
) -> int:
    as_json = options.front_end == "json"
    results: list[tuple[str, RunResult]] = []

    def draw(event: Event, session_id: str) -> None:
        if isinstance(event, RunResult):
            results.append((session_id, event))
        if as_json and (line := encode(event, session_id)):
            print(line, flush=True)
        (notices if as_json else activity)(sys.stderr, event)

    async with open_host(options, listener=draw) as host:
        commands = host.feature(Commands)
        interrupts.gently = lambda: (commands.interrupt(), host.agent.interrupt())
        entered = await commands.enter(host.agent, prompt, images, attached=piped)
        if isinstance(entered, ShellResult) and not as_json:
            print(inert(entered.output), end="", flush=True)
        # An extension may have queued more, and then the last answer is the one that counts.
        await host.agent.wait_idle(settled=True)
        interrupts.gently = None
        own = [result for session_id, result in results if session_id == host.agent.session.id]
        status = _report(host, own, as_json, interrupted=bool(interrupts.signal))
        return 1 if isinstance(entered, ShellResult) and entered.status != 0 else status


def _report(host: Host, results: list[RunResult], as_json: bool, interrupted: bool) -> int:
    if not results:
        return 0
    last, session = results[-1], host.agent.session
    if last.error:
        raise last.error
    if last.stop_reason == pb.STOP_REASON_ABORTED:
        who = "Interrupted" if interrupted else "An extension stopped the run"
        print(f"stockade: {who}. Continue with -c, or --session {session.id}.", file=sys.stderr)
        return 1
    if not as_json:
        print(inert(last.text), flush=True)
        spent = describe_usage(usage.total(result.usage for result in results))
        print(f"stockade: {spent}; session {session.id}", file=sys.stderr)
    if last.stop_reason == pb.STOP_REASON_LENGTH:
        print("stockade: The answer was cut off at a limit. Continue with -c.", file=sys.stderr)
        return 1
    return 0
