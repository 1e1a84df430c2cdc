"""Probes the engine, judges launches, and opens sandboxes."""

import os
import secrets
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import anyio

from stockade_runner.container.tasks import task_group_apart
from stockade_runner.docker import engine, layout
from stockade_runner.docker.janitor import janitor
from stockade_runner.docker.sandbox import DockerSandbox
from stockade_runner.docker.specification import Specification
from stockade_runner.interface import Ability, Finding, LaunchRefused, Report, RunnerError
from stockade_runner.launch import Image, Launch, Limits, Platform

_SHELL_IMAGE = Image("python:3.13")  # with bash, git, curl and a compiler
_SMALL_IMAGE = Image("python:3.13-slim")
_HOLDS = Finding(True)
_NO_ENGINE = "Start Docker, or set DOCKER_HOST to an engine that you may use."
_NOT_SHARED = "Use an engine on this machine that keeps user ids (not a rootless one), or another runner."
_SHARING_PROBE = """
import socket
assert open("given").read() == "given"
open("made", "w").close()
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
"""


class DockerRunner:
    """Confines each launch in a container, after checking with real containers what the engine can do."""

    name = "docker"

    def __init__(self, oci_runtime: str | None = None) -> None:
        self._oci_runtime = oci_runtime
        self._engine = engine.Engine()
        self._info: dict[str, Any] | None = None
        self._platforms: dict[Image, Platform] = {}
        self._fetched: list[Image] = []
        # Once probed, this holds a folder that the engine can mount, or the reason why there is none.
        self._shared: Path | Finding | None = None
        self._sharing_known = False
        self._report: Report | None = None
        self._fetching, self._inspecting, self._probing = anyio.Lock(), anyio.Lock(), anyio.Lock()

    async def prepare(self, image: Image | None, progress: Callable[[str], None]) -> Platform:
        image = image or _SHELL_IMAGE
        await self._connect()
        await self._fetch(image, progress)
        async with self._inspecting:
            if image not in self._platforms:
                self._platforms[image] = await self._run_probe(Launch(argv=(), cwd=Path("/")), image, "")
        return self._platforms[image]

    async def probe(self) -> Report:
        if self._report is None:
            try:
                await self.prepare(self._probe_image(), lambda _: None)
            except RunnerError as error:
                failed = Finding.of(error, "Check the engine, and the setting docker.runtime.")
                self._report = Report(self.name, "", dict.fromkeys(get_args(Ability), failed))
            else:
                shared = await self._sharing()
                sharing = shared if isinstance(shared, Finding) else _HOLDS
                findings: dict[Ability, Finding] = {
                    "confinement": _HOLDS,
                    "shared_folders": sharing,
                    "protected_paths": sharing,
                    "private_loopback": _HOLDS,
                    "own_tmp": _HOLDS,
                    "limits": await self._limits(),
                }
                info = await self._connect()
                detail = f"Docker {info['ServerVersion']}, {self._oci_runtime or info['DefaultRuntime']}"
                self._report = Report(self.name, detail, findings)
        return self._report

    async def check(self, launch: Launch) -> None:
        await self._specify(launch)

    @asynccontextmanager
    async def open(self, label: str) -> AsyncIterator[DockerSandbox]:
        identity = secrets.token_hex(12)
        labels = {engine.SANDBOX: identity, engine.OWNER: engine.owner(), engine.NAME: label}
        async with janitor(identity):
            try:
                async with task_group_apart() as tasks:
                    yield DockerSandbox(self._engine, tasks, labels, self._oci_runtime, self._admit)
            finally:
                with anyio.CancelScope(shield=True), suppress(engine.Unreachable):
                    await self._engine.call(lambda api: engine.remove_sandbox(api, identity))

    async def _admit(self, launch: Launch) -> tuple[Specification, Image, Path | None]:
        specification = await self._specify(launch)
        image = launch.image or _SHELL_IMAGE
        await self._fetch(image, lambda _: None)
        return specification, image, self._shared if isinstance(self._shared, Path) else None

    async def _specify(self, launch: Launch) -> Specification:
        await self._connect()
        if launch.limits != Limits() and not (limits := await self._limits()).holds:
            raise LaunchRefused(self.name, 6, limits.reason, limits.fix)
        if launch.read or launch.write:
            if launch.image and not launch.image.trusted:
                raise LaunchRefused(
                    self.name,
                    3,
                    f"the image's own Python guards the sockets in shared folders, and {launch.image.name} "
                    "was chosen by an extension",
                    "If you trust the image, list it in the setting docker.images.",
                )
            if isinstance(shared := await self._sharing(), Finding):
                raise LaunchRefused(self.name, 3, shared.reason, shared.fix)
        return Specification(launch, layout.plan(launch), layout.user(launch))

    async def _connect(self) -> dict[str, Any]:
        if self._info is None:
            if os.name != "posix":
                raise LaunchRefused(self.name, 3, "Windows paths cannot be mounted", "Run stockade in WSL.")
            try:
                info = await self._engine.call(lambda api: api.info(), abandon=True)
            except engine.Unreachable as error:
                raise LaunchRefused(self.name, 3, str(error), _NO_ENGINE) from error
            if self._oci_runtime and self._oci_runtime not in info["Runtimes"]:
                fix = f"Install it, or set docker.runtime to one of: {', '.join(info['Runtimes'])}."
                raise LaunchRefused(self.name, 3, f"the engine has no OCI runtime {self._oci_runtime}", fix)
            await self._engine.call(engine.reap)
            self._info = info
        return self._info

    async def _fetch(self, image: Image, progress: Callable[[str], None]) -> None:
        if image not in self._fetched:
            async with self._fetching:
                await self._engine.fetch(image, progress)
                self._fetched.append(image)

    def _probe_image(self) -> Image:
        """Returns a trusted image that is already fetched, if there is one, to spare a download."""
        return next((image for image in self._fetched if image.trusted), _SMALL_IMAGE)

    async def _limits(self) -> Finding:
        info = await self._connect()
        if info.get("MemoryLimit") and info.get("PidsLimit"):
            return _HOLDS
        return Finding(
            False, "the engine cannot limit memory and processes", "Give it the memory and pids cgroups."
        )

    async def _sharing(self) -> Path | Finding:
        async with self._probing:
            # An engine in a virtual machine may see only the home folder, so a folder there is tried too.
            for parent in (Path(tempfile.gettempdir()), Path.home() / ".cache"):
                if not isinstance(self._shared, Path) and parent.is_dir() and not self._sharing_known:
                    self._shared = await self._try_sharing(parent)
            self._sharing_known = True
        return self._shared or Finding(False, "there is no temporary folder", "Set TMPDIR.")

    async def _try_sharing(self, parent: Path) -> Path | Finding:
        image = self._probe_image()
        await self._fetch(image, lambda _: None)
        with tempfile.TemporaryDirectory(prefix="stockade-probe-", dir=parent) as scratch:
            folder = Path(scratch).resolve()
            launch = Launch(argv=(), cwd=folder)
            uid, _ = layout.user(launch)
            (folder / "given").write_text("given")
            for path in (folder / "given", folder):
                os.chown(path, uid, -1)
            try:
                await self._run_probe(
                    replace(launch, write=(folder,), frozen=(folder / "given",)), image, _SHARING_PROBE
                )
                if (folder / "made").exists() and (folder / "made").stat().st_uid == uid:
                    return parent
                return Finding(False, "files that a container writes would not be yours", _NOT_SHARED)
            except RunnerError as error:
                return replace(Finding.of(error, ""), fix=_NOT_SHARED)

    async def _run_probe(self, launch: Launch, image: Image, script: str) -> Platform:
        """Runs a script in a container.

        Success proves confinement too, because the guest checks that first.
        """
        launch = replace(launch, argv=("python3", "-I", "-S", "-c", script))
        specification = Specification(launch, layout.plan(launch), layout.user(launch))
        async with self.open("probe") as sandbox:
            process, platform = await sandbox.start_admitted(specification, image, None)
            with anyio.move_on_after(60):
                if (await process.wait()).status == 0:
                    return platform
            await process.stop()
            output = b"".join([data async for data in process.output]).decode(errors="replace")
        raise RunnerError(f"a probe failed in the container ({output.strip().rpartition(chr(10))[2][:200]})")
