"""Starts the relay, and with it the agent: as the user's own process, or in the sandbox."""

import json
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from stockade.base.errors import Refused, StockadeError
from stockade.base.text import one_line
from stockade.boundary.files.user_programs import user_environment
from stockade.boundary.launch import Launch
from stockade.boundary.launch.launcher import OpenSandbox
from stockade.boundary.network import NetworkAccess, open_egress
from stockade.config.paths import private_folder
from stockade.native.needs import Needs
from stockade.native.policy import AgentRequest
from stockade.policy.capabilities import Grants
from stockade.policy.destination import Destination
from stockade.policy.network import RuleList, reaches

if TYPE_CHECKING:
    from stockade.host import Workbench

_RELAY = Path(__file__).with_name("relay.py")
_HOME_SCRIPT = Path(__file__).with_name("home.py")
_FURNISH_SECONDS = 60
_PYTHON = os.path.realpath(sys.executable)
_SOCKET = "STOCKADE_TERMINAL"
_INHERITED = ("USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TERM", "COLORTERM", "NO_COLOR")
Wait = Callable[[], Awaitable[int]]


@asynccontextmanager
async def unconfined(argv: Sequence[str], workspace: Path, socket: Path) -> AsyncIterator[Wait]:
    env = user_environment() | {_SOCKET: str(socket)}
    async with await anyio.open_process(
        _relayed(argv),
        cwd=workspace,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=None,
        stderr=None,
        start_new_session=True,
    ) as process:
        yield process.wait


@asynccontextmanager
async def confined(
    host: "Workbench", agent_id: str, argv: Sequence[str], request: AgentRequest, socket: Path, handoff: str
) -> AsyncIterator[Wait]:
    """`handoff` is a folder that the agent may read, or is empty."""
    env, team, root = host.env, host.ceiling, host.env.workspace.root
    needs, own = Needs.of(host.paths, agent_id), Needs.users_file(host.paths, agent_id)
    kept, settings = needs.kept_paths(), needs.settings_paths()
    home = private_folder(host.paths.state / "native" / agent_id)
    hosts = Grants(
        f"net:{each}" for each in (*needs.provider_hosts(), *["*"] * (request.network == "allowed"))
    )
    rules = RuleList(str(own), hosts, "Add a rule to its hosts.")
    live, read_only = host.shell.live, request.filesystem == "read_only"

    async def refused(to: Destination) -> str:
        return f"{agent_id} may not reach {to}. To allow it, add it to hosts in {own}."

    async with open_egress(
        actor=agent_id,
        access=NetworkAccess(lambda to: reaches(hosts, to), refused, lambda: rules),
        ceiling=team,
        store=env.secrets,
        settings=env.settings,
        audit=env.audit,
    ) as egress:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        base = Launch(
            argv=tuple(_relayed(argv)),
            cwd=root,
            env={**egress.added_to({**inherited, **needs.variables()}), "HOME": str(home)},
            runtime=(
                *(Path(sys.base_prefix, part) for part in ("bin", "lib")),
                Path(argv[0]),
            ),
            code=(
                _RELAY,
                _HOME_SCRIPT,
                *egress.files,
                *settings,
                *map(Path, filter(None, [handoff])),
            ),
            private=(home, *kept),
            sockets={_SOCKET: socket},
            proxy=egress.socket,
        )
        prepared = await live.prepare(base, read_only=read_only)
        launch = replace(prepared.launch, env={**prepared.view.toolchains.env, **prepared.launch.env})
        live.report_on(prepared)
        try:
            runner = await host.launcher.choose(launch, needs=["local programs", "terminals"])
        except Refused as error:
            if team.native_agents == "confined":
                raise
            raise Refused(f"{error}\nTo run {agent_id} with all your own rights, add --unconfined.") from None
        try:
            async with runner.open(agent_id) as sandbox:
                await _furnish_home(sandbox, launch, kept, settings)
                process = await live.start(sandbox, prepared, launch)

                async def wait() -> int:
                    return (await process.wait()).status

                try:
                    yield wait
                finally:
                    await process.stop()
                    live.forget(process)
                await _furnish_home(sandbox, launch, kept, [])
        finally:
            for note in live.referee.end_command():
                env.notify(note)
            await live.report(base, end_claims=True)


def _relayed(argv: Sequence[str]) -> list[str]:
    return [_PYTHON, "-I", "-S", str(_RELAY), *argv]


async def _furnish_home(sandbox: OpenSandbox, launch: Launch, kept: list[Path], settings: list[Path]) -> None:
    """Links and copies the agent's files into its own home. The host itself never opens them."""
    home = Path.home()
    linked = [*kept, *(path for path in settings if path.is_dir())]
    copied = [path for path in settings if path not in linked]
    names = [
        [str(path.relative_to(home)) for path in paths if home in path.parents] for paths in (linked, copied)
    ]
    argv = (_PYTHON, "-I", "-S", str(_HOME_SCRIPT), json.dumps([str(home), *names]))
    output, status = await sandbox.run(replace(launch, argv=argv), _FURNISH_SECONDS, 65536)
    if status != 0:
        reason = one_line(output.decode(errors="replace"), 400)
        raise StockadeError(
            f"Cannot prepare the agent's home ({reason}). Remove {launch.env['HOME']} to reset it."
        )
