"""Starts the relay, and with it the agent: as the user's own process, or in the sandbox."""

import os
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from pydantic import BaseModel, ConfigDict

from stockade.boundary.files.tampering import Baseline, warning
from stockade.boundary.files.user_programs import user_environment
from stockade.boundary.launch import Launch, toolchains
from stockade.boundary.launch.shell import git_stand_in
from stockade.boundary.network import open_egress
from stockade.boundary.network.gate import reaches
from stockade.config import toml_file
from stockade.config.paths import private_folder
from stockade.native.catalogue import BUNDLED
from stockade.native.policy import Request
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.destination import Destination

if TYPE_CHECKING:
    from stockade.host import Workbench

_RELAY = Path(__file__).with_name("relay.py")
_PYTHON = os.path.realpath(sys.executable)
_SOCKET = "STOCKADE_TERMINAL"
_INHERITED = ("HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TERM", "COLORTERM", "NO_COLOR")
Wait = Callable[[], Awaitable[int]]


class Needs(BaseModel):
    """ID.confine.toml: what an agent keeps in the sandbox. The manifest's format has no place for it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # Its login and configuration. A folder ends in /, and is made if it is missing.
    keep: list[str] = []
    hosts: list[str] = []
    env: list[str] = []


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
    host: "Workbench", agent_id: str, argv: Sequence[str], request: Request, socket: Path
) -> AsyncIterator[Wait]:
    env, team = host.env, host.ceiling
    root, own = env.workspace.root, host.paths.config / "adapters" / f"{agent_id}.confine.toml"
    needs = toml_file.read(own if own.exists() else BUNDLED / own.name, Needs)
    hosts = Grants(f"net:{each}" for each in (*needs.hosts, *["*"] * (request.network == "allowed")))
    writable = [] if request.filesystem == "read_only" else [root]
    tools = await anyio.to_thread.run_sync(
        toolchains.detect, root, [root], env.workspace.exposure, user_environment()
    )
    reach, protection = await env.workspace.inspect([root], writable, tools.runtime)
    git_env, git_files = await anyio.to_thread.run_sync(
        git_stand_in, root, reach.hidden, private_folder(host.paths.cache / "native")
    )
    before = await anyio.to_thread.run_sync(Baseline.of, protection, writable)

    def forbidden(to: Destination) -> str | None:
        return team.forbids(Capability("net", host=to.host, port=to.port))

    async def refused(to: Destination) -> str:
        return forbidden(to) or f"{agent_id} may not reach {to}. To allow it, add it to hosts in {own}."

    async with open_egress(
        actor=agent_id,
        allows=lambda to: reaches(hosts, to) and not forbidden(to),
        refused=refused,
        store=env.secrets,
        settings=env.settings,
        audit=env.audit,
    ) as egress:
        inherited = {name: os.environ[name] for name in (*_INHERITED, *needs.env) if name in os.environ}
        launch = Launch(
            argv=tuple(_relayed(argv)),
            cwd=root,
            env={**tools.env, **git_env, **inherited, **egress.env},
            runtime=(
                *(path for path in tools.runtime if not protection.hides(path.resolve())),
                *(Path(sys.base_prefix, part) for part in ("bin", "lib")),
                Path(argv[0]),
            ),
            search=tools.search,
            code=(_RELAY, *egress.files, *git_files),
            private=_kept(needs),
            read=reach.read,
            write=reach.write,
            hidden=reach.hidden,
            frozen=reach.frozen,
            sockets={_SOCKET: socket},
            proxy=egress.socket,
        )
        runner = await host.launcher.choose(launch, needs=["local programs", "terminals"])
        try:
            async with runner.open(agent_id) as sandbox:
                process = await sandbox.start(launch)

                async def wait() -> int:
                    return (await process.wait()).status

                yield wait
        finally:
            with anyio.CancelScope(shield=True):
                after = await env.workspace.files.use(lambda view: Baseline.of(view.protection, writable))
            if changed := after.changed_since(before):
                host.env.notify(warning(changed, root))


def _relayed(argv: Sequence[str]) -> list[str]:
    return [_PYTHON, "-I", "-S", str(_RELAY), *argv]


def _kept(needs: Needs) -> tuple[Path, ...]:
    """They are handed to the agent, and never opened here."""
    paths = {Path.home() / os.path.expanduser(each): each.endswith("/") for each in needs.keep}
    return tuple(
        private_folder(path) if folder else path for path, folder in paths.items() if folder or path.exists()
    )
