"""Turns an extension's grants into a running, confined process."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from stockade.base.cause import Cause
from stockade.base.runners import Trait
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.files import Workspace
from stockade.boundary.launch import Launch, Limits, Notes, Process
from stockade.boundary.launch.attempts import Attempts
from stockade.boundary.launch.launcher import ChosenRunner, Launcher
from stockade.boundary.network import Placement, extension_egress
from stockade.boundary.network.folder import socket_folder
from stockade.boundary.network.ports import Ports
from stockade.boundary.oauth.remote_server import RemoteServer
from stockade.boundary.secrets import Secrets
from stockade.config.paths import private_folder
from stockade.policy.capabilities import Grants

_FIXED_AT_LAUNCH = ("workspace:read", "workspace:write", "fs:read", "fs:write", "env", "secret")
# Where in its home the MCP adapter keeps a server's writable copy of its code.
_SERVERS_CODE = ".stockade-mcp"


def fixed_at_launch(grants: Grants) -> Grants:
    """The grants that are built into a sandbox. Changing one of them takes a new process.

    A method or path rule is among them, because the process must trust the CA with which the proxy reads it.
    """
    return Grants(each for each in grants if each.kind in _FIXED_AT_LAUNCH or each.requests)


def granted_paths(grants: Grants, workspace: Path, access: str) -> list[Path]:
    """The paths under `fs:` and `workspace:` grants of exactly this access: read or write."""
    paths = [Path(each.path) for each in grants.of_kind(f"fs:{access}")]
    return [workspace, *paths] if grants.of_kind(f"workspace:{access}") else paths


class GrantHolder(Protocol):
    """What confinement needs of an extension. Its grants may change while it runs."""

    name: str
    grants: Grants
    home: Path
    # Set at each start. None if the runner keeps no notes.
    attempts: Attempts | None

    def want(self, capability: str) -> str: ...


@dataclass(frozen=True)
class Confinement:
    """Starts the extension processes of one workbench, each with only what its grants allow."""

    launcher: Launcher
    workspace: Workspace
    secrets: Secrets
    audit: AuditLog
    # Set for a trial, which notes all that an extension reaches for, and gives it these variables.
    trial_variables: Mapping[str, str] | None = None
    # The servers that the workbench's commands run, once it has any.
    served: Callable[[], Ports | None] = lambda: None

    @asynccontextmanager
    async def start(
        self,
        extension: GrantHolder,
        *,
        code: Path,
        prepare: Callable[[ChosenRunner], Awaitable[Launch]],
        serve: Callable[[Path], AbstractAsyncContextManager[None]],
        placements: Mapping[str, Placement],
        stored_variables: Callable[[Sequence[str]], Mapping[str, str]],
        authority: Callable[[str], str],
        causes: Callable[[], Sequence[Cause]],
        needs: Sequence[Trait] = (),
        note_reads: bool = False,
        server: RemoteServer | None = None,
    ) -> AsyncIterator[Process]:
        """Leaving the block ends the process and all that it started.

        `prepare` gives the program and its runtime, and `serve` listens on the process's socket.
        Attempts to write are always noted. With `note_reads`, so is reading, until the workspace is granted.
        """
        name, grants, root = extension.name, extension.grants, self.workspace.root
        settings = self.launcher.settings
        self.secrets.check_grants(grants)
        variables = [each.name for each in grants.of_kind("env")]
        granted_env = self.secrets.environment(variables, stored_variables(variables))
        self.launcher.ceiling.check_paths(name, grants, root)
        reach = await self.workspace.reach(
            granted_paths(grants, root, "read"), granted_paths(grants, root, "write")
        )
        async with AsyncExitStack() as stack:
            socket = stack.enter_context(socket_folder()) / "host"
            await stack.enter_async_context(serve(socket))
            # An extension with no network grant gets a proxy too, which audits and explains each refusal.
            egress = await stack.enter_async_context(
                extension_egress(
                    name,
                    lambda: extension.grants,
                    placements,
                    extension.want,
                    ceiling=self.launcher.ceiling,
                    causes=causes,
                    store=self.secrets,
                    settings=settings,
                    audit=self.audit,
                    authority=authority,
                    served=self.served,
                    token=await server.bound_token() if server else None,
                )
            )
            view = Launch(
                argv=("true",),
                cwd=code,
                code=(code,),
                private=(private_folder(extension.home),),
                sockets={"STOCKADE_SOCKET": socket},
                proxy=egress.socket,
                limits=Limits(settings.limits.memory_mb << 20, settings.limits.processes),
                **reach.fields(socket.parent),
            )
            protect = bool(grants.of_kind("workspace:write"))
            runner = await self.launcher.choose(view, needs=needs, protect=protect)
            reads = self.trial_variables is not None or (note_reads and not grants.allows("workspace:read"))
            extension.attempts = Attempts(socket.parent / "notes", reads) if runner.has("notes") else None
            program = await prepare(runner)
            given = {"LANG": "C.UTF-8", **(self.trial_variables or {}), **granted_env, **program.env}
            launch = replace(
                view,
                argv=program.argv,
                cwd=program.cwd,
                env={**egress.added_to(given), "HOME": str(extension.home)},
                runtime=program.runtime,
                search=program.search,
                image=program.image,
                code=(*program.code, *egress.files),
                hidden=(*reach.hidden, *program.hidden),
                notes=self._notes(extension, view),
            )
            sandbox = await stack.enter_async_context(runner.open(name))
            yield await sandbox.start(launch)

    def _notes(self, extension: GrantHolder, view: Launch) -> Notes | None:
        """Outside a trial, only what the grants do not cover is noted."""
        if not extension.attempts:
            return None
        trial, home = self.trial_variables is not None, extension.home
        read, write = ((), ()) if trial else (view.read, view.write)
        return Notes(
            file=extension.attempts.file,
            # Reads in the rest of its home are noted, since a server works there for want of the workspace.
            unnoted_reads=(home / _SERVERS_CODE, *read, *write),
            unnoted_writes=(home, *write),
            reads=extension.attempts.has_reads,
            once=trial,
        )
