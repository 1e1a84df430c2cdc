"""`stockade agent`."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import anyio

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.lazy import lazy_module
from stockade.base.text import did_you_mean, one_line
from stockade.frontends import one_shot
from stockade.frontends.activity import notices
from stockade.frontends.interrupts import Interrupts
from stockade.frontends.line_asker import LineAsker
from stockade.host import Options, Workbench, open_workbench
from stockade.native import catalogue
from stockade.native.adapter import Adapter, Detection, Start
from stockade.native.policy import AgentRequest
from stockade.native.run import NativeRun, under_team_policy

if TYPE_CHECKING:
    from stockade.frontends import terminal
else:
    terminal = lazy_module("stockade.frontends.terminal")


@dataclass(frozen=True)
class AgentChain:
    """The agents to run, each taking over when the one before it reaches its limit."""

    ids: Sequence[str]
    request: AgentRequest
    start: Start
    handoff: bool  # the session that the options name goes to the first of them
    approved: bool


async def list_agents(options: Options, as_json: bool) -> int:
    async with open_workbench(
        options, asker=LineAsker(), listener=partial(notices, sys.stderr), preload=False
    ) as host:
        adapters, found = await _adapters(host), dict[str, Detection]()

        async def detect(adapter: Adapter) -> None:
            try:
                found[adapter.id] = await adapter.detect()
            except Refused as error:
                found[adapter.id] = Detection(None, problem=str(error))

        async with anyio.create_task_group() as tasks:
            for adapter in adapters.values():
                tasks.start_soon(detect, adapter)
    rows = [
        {
            "id": adapter.id,
            "name": adapter.name,
            "extension": adapter.extension or None,
            "program": found[adapter.id].program and str(found[adapter.id].program),
            "version": found[adapter.id].version or None,
            "problem": found[adapter.id].problem or None,
            "supports": adapter.supports,
        }
        for adapter in adapters.values()
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
    for row in () if as_json else rows:
        state = row["problem"] or f"{row['version'] or 'version unknown'}, at {row['program']}"
        print(f"{row['id']:14} {one_line(str(row['name']), 30):16} {one_line(str(state), 400)}")
    return 0


def run(options: Options, chain: AgentChain) -> int:
    interrupts, continued = Interrupts(), list[str]()
    status = interrupts.run(partial(_run, options, chain, interrupts, continued))
    if not continued or interrupts.signal:
        return status
    # The host is opened afresh, because the front end that takes over owns its host.
    if sys.stdin.isatty() and sys.stdout.isatty():
        return terminal.run(session=continued[0], extensions=options.extensions, grants=options.grants)
    return one_shot.run(
        replace(options, session=continued[0], continue_last=False, front_end="print"), "Carry on.", []
    )


async def _run(options: Options, chain: AgentChain, interrupts: Interrupts, continued: list[str]) -> int:
    async with open_workbench(
        options, asker=LineAsker(), listener=partial(notices, sys.stderr), preload=False
    ) as host:
        request, adapters = under_team_policy(host, chain.request), await _adapters(host)
        own_loop = len(chain.ids) > 1 and chain.ids[-1] == catalogue.OWN_LOOP
        agents = [_named(adapters, each) for each in chain.ids[: -1 if own_loop else None]]
        start = chain.start
        for place, adapter in enumerate(agents):
            last = place == len(chain.ids) - 1
            native = NativeRun(host, adapter, request, start)
            interrupts.gently = None
            ended = await native.execute(
                hand_off=bool(place or chain.handoff),
                stop_at_limit=not last,
                approved=chain.approved,
                on_launch=partial(setattr, interrupts, "gently"),
            )
            if interrupts.signal or (not ended.limit_reached and not ended.status):
                return 0
            if last or not ended.limit_reached:
                session = host.agent.session.id
                how = "reached its limit" if ended.limit_reached else f"exited with status {ended.status}"
                raise StockadeError(
                    f"{adapter.name} {how}. Carry on with `stockade --session {session}`, "
                    f"or `stockade agent run ID --from {session}`."
                )
            start = Start()
        continued.append(host.agent.session.id)
    return 0


async def _adapters(host: Workbench) -> dict[str, Adapter]:
    return await catalogue.load(host, lambda text: print(one_line(text, 1000), file=sys.stderr))


def _named(adapters: Mapping[str, Adapter], agent_id: str) -> Adapter:
    if agent_id not in adapters:
        hint = did_you_mean(agent_id, adapters) or f" There are: {', '.join(adapters)}."
        raise UsageError(f"There is no agent {one_line(agent_id)}.{hint}")
    return adapters[agent_id]
