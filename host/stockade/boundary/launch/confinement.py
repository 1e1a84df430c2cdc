"""Turns an extension's grants into a running, confined process."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from stockade.boundary.calls.link import Link
from stockade.boundary.calls.offers import authority_for
from stockade.boundary.launch import Launch, Limits, Process
from stockade.boundary.network import extension_egress
from stockade.boundary.network.folder import socket_folder
from stockade.config.paths import private_folder
from stockade.extensions.facilities import Facilities
from stockade.packages import runtimes
from stockade.policy.capabilities import Grants

if TYPE_CHECKING:
    from stockade.extensions.extension import Extension

# The capabilities that are built into the sandbox, so that changing one takes a new process.
_BUILT_IN = ("workspace:read", "workspace:write", "fs:read", "fs:write", "env", "secret")


def shapes_sandbox(grants: Grants) -> Grants:
    return Grants(each for each in grants if each.kind in _BUILT_IN)


def granted_paths(grants: Grants, workspace: Path, access: str) -> list[Path]:
    """The paths under `fs:` and `workspace:` grants of exactly this access: read or write."""
    paths = [Path(each.path) for each in grants.of_kind(f"fs:{access}")]
    return [workspace, *paths] if grants.of_kind(f"workspace:{access}") else paths


@asynccontextmanager
async def confined(extension: "Extension", link: Link, host: Facilities) -> AsyncIterator[Process]:
    """Leaving the block ends the process and all that it started."""
    grants, source, limits = extension.grants, extension.source, host.settings.limits
    host.secrets.check_grants(grants)
    variables = [each.name for each in grants.of_kind("env")]
    granted = host.secrets.environment(variables, extension.variables.values(variables))
    root = host.workspace.root
    host.launcher.ceiling.check_paths(extension.name, grants, root)
    reach = await host.workspace.reach(
        granted_paths(grants, root, "read"), granted_paths(grants, root, "write")
    )

    def authority(name: str) -> str:
        specs = (spec for _, spec in link.registry.granted("provider", extension.grants))
        return authority_for(name, specs, host.settings.network)

    async with AsyncExitStack() as stack:
        socket = stack.enter_context(socket_folder()) / "host"
        await stack.enter_async_context(host.serve(extension, link, socket))
        # Even with no grant, so that an attempt is audited, and refused with the command that grants it.
        egress = await stack.enter_async_context(
            extension_egress(
                extension.name,
                lambda: extension.grants,
                source.manifest.secrets,
                extension.want,
                store=host.secrets,
                settings=host.settings,
                audit=host.audit,
                authority=authority,
            )
        )
        needs = Launch(
            argv=("true",),
            cwd=source.code,
            code=(source.code,),
            private=(private_folder(extension.home),),
            read=reach.read,
            write=reach.write,
            hidden=reach.hidden,
            frozen=reach.frozen,
            hidden_names=reach.hidden_names,
            frozen_names=reach.frozen_names,
            sockets={"STOCKADE_SOCKET": socket},
            proxy=egress.socket,
            limits=Limits(memory_bytes=limits.memory_mb << 20, processes=limits.processes),
        )
        runner = await host.launcher.choose(needs, protect=bool(grants.of_kind("workspace:write")))
        extension.runner = runner.name
        base = await runtimes.prepare(
            source.manifest,
            source.code,
            runner=runner,
            paths=host.paths,
            settings=host.settings,
            progress=extension.notify,
        )
        launch = replace(
            needs,
            argv=base.argv,
            env={"LANG": "C.UTF-8", **granted, **base.env, **egress.env} | {"HOME": str(extension.home)},
            runtime=base.runtime,
            search=base.search,
            image=base.image,
            code=(*base.code, *egress.files),
            hidden=(*reach.hidden, *base.hidden),
        )
        sandbox = await stack.enter_async_context(runner.open(extension.name))
        yield await sandbox.start(launch)
